"""ClustPy's IDEC with its defaults beside ours: `python -m bench.deep_peer PYTHON`.

PYTHON is the interpreter of an environment with `clustpy`, which needs torchvision and so its own torch.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench import datasets
from bench.paper import SETTINGS
from bench.ratios import markdown
from fastdc.metrics import clustering_accuracy, nmi

SCRIPT = """
import json, sys, time, numpy
{imports}
X, K = numpy.load(sys.argv[1]), int(sys.argv[2])
began = time.perf_counter()
labels = {model}.fit(X).labels_
print("\\n", json.dumps([time.perf_counter() - began, labels.tolist()]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    options = parser.parse_args()
    data, ours = datasets.load("usps", options.data), (sys.executable, "from fastdc import IDEC, MDEC")
    methods = {
        "ClustPy's IDEC": (options.python, "from clustpy.deep import IDEC", "IDEC(K, random_state=0)"),
        "fastdc's IDEC, the paper's settings": (*ours, f"IDEC(K, random_state=0, **{SETTINGS['usps']})"),
        "fastdc's MDEC, defaults": (*ours, "MDEC(K, random_state=0)"),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "X.npy"), data.X.astype(np.float32))
        for name, (python, imports, model) in methods.items():
            script = SCRIPT.format(imports=imports, model=model)
            output = subprocess.check_output([python, "-c", script, path, str(data.n_classes)])
            seconds, labels = json.loads(output.splitlines()[-1])
            scores = (f"{100 * score(data.y, labels):.1f}" for score in (clustering_accuracy, nmi))
            rows.append([name, *scores, f"{seconds:.3g}"])
    print(markdown(["method", "ACC", "NMI", "seconds"], rows))


if __name__ == "__main__":
    main()
