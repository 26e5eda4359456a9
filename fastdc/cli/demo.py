"""`fastdc demo`: cluster scikit-learn's handwritten digits, with k-means for comparison."""

import time
from argparse import Namespace

from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from fastdc.cli.console import Console
from fastdc.cli.steps import scores_against
from fastdc.estimators.mdec import MDEC
from fastdc.plot import report


def run(args: Namespace, console: Console) -> None:
    X, y = load_digits(return_X_y=True)
    console.say(
        f"Clustering {len(X):,} images of digits (8 x 8 pixels) into 10 groups, without their labels."
    )
    ours = MDEC(10, random_state=args.seed)
    for name, model in (("fastdc", ours), ("k-means", KMeans(10, n_init=10, random_state=args.seed))):
        started = time.perf_counter()
        labels = model.fit_predict(X)
        seconds = time.perf_counter() - started
        print(f"{name:8} {scores_against(y, labels)}  time {seconds:.2f} s")
    if args.report:
        report(ours, X, args.report, title="Handwritten digits")
        console.say(f"Wrote {args.report}.")
