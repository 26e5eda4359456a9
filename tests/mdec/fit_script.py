"""A fit in a process of its own, for tests that kill it or run it on several ranks.

Arguments: a folder with X.npy, the parameters as JSON, and the refresh at which the last rank is killed.
"""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch.distributed as dist

import fastdc
from fastdc.runtime import checkpoint

folder, params, fatal_step = Path(sys.argv[1]), json.loads(sys.argv[2]), int(sys.argv[3])
rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
checkpoint.Checkpoint.is_due = True
steps = []


def watch(step, labels):
    steps.append(step)
    if step == fatal_step and rank == size - 1:
        os.kill(os.getpid(), signal.SIGKILL)


X = np.load(folder / "X.npy", mmap_mode="r")
model = fastdc.MDEC(**params).fit(X, checkpoint=folder / "checkpoint", callback=watch)
assert dist.is_initialized() == (size > 1)
unbroken = fastdc.MDEC(**params | {"random_state": model.params_["random_state"]}).fit(X)
np.savez(
    folder / f"{rank}.npz",
    codes=model.embedding_,
    labels=model.labels_,
    outlier_scores=model.outlier_scores_,
    unbroken=unbroken.embedding_,
    steps=steps,
)
