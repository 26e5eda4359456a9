"""How often a cluster's name has a word of its commonest class's own name: `python -m bench.names`."""

import argparse
import re
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

import fastdc
from bench import datasets
from bench.ratios import markdown
from fastdc.model.naming import Evidence, name_clusters

SETS = ("banking77", "clinc150")
_WORD = re.compile(r"[a-z0-9]+")


def share_named(names: Sequence[str], labels: np.ndarray, y: np.ndarray, classes: Sequence[str]) -> float:
    """In %. Words must match exactly, and a cluster of only off-topic rows is a miss."""
    hits = []
    for cluster, name in enumerate(names):
        known = y[(labels == cluster) & (y >= 0)]
        wanted = classes[int(np.bincount(known).argmax())].lower() if len(known) else ""
        hits.append(not set(_WORD.findall(name)).isdisjoint(_WORD.findall(wanted)))
    return 100 * float(np.mean(hits))


def class_tfidf_names(texts: np.ndarray, labels: np.ndarray) -> list[str]:
    """The baseline: the four heaviest words, with each cluster as one document and no English stop words."""
    vectorizer = CountVectorizer(stop_words="english")
    documents = [" ".join(texts[labels == cluster]) for cluster in range(labels.max() + 1)]
    counts = vectorizer.fit_transform(documents).toarray()
    weights = counts * np.log1p(counts.sum(axis=1).mean() / counts.sum(axis=0))
    return [" ".join(best) for best in vectorizer.get_feature_names_out()[np.argsort(-weights)[:, :4]]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.names", description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    options, lines = parser.parse_args(), []
    for name in SETS:
        with np.load(options.data / f"{name}.npz") as file:
            X, y, texts, classes = (file[key] for key in ("X", "y", "text", "label_names"))
        runs, evidence = [], Evidence(texts=texts.tolist())
        for seed in options.seeds:
            model = fastdc.MDEC(len(classes), random_state=seed, verbose=False).fit(X)
            began = time.process_time()
            ours = name_clusters(evidence, model.level_labels_)[model.levels_.index(model.n_clusters_)].names
            seconds, plain = time.process_time() - began, class_tfidf_names(texts, model.labels_)
            runs.append(
                [*(share_named(names, model.labels_, y, classes) for names in (ours, plain)), seconds]
            )
        found, baseline, seconds = np.mean(runs, axis=0)
        lines.append((name, f"{found:.1f}", f"{baseline:.1f}", f"{seconds:.2f}"))
    print(markdown(("set", "fastdc, %", "class tf-idf, %", "CPU seconds for all levels"), lines))


if __name__ == "__main__":
    main()
