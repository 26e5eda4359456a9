import numpy as np
import pytest
from hypothesis import settings
from sklearn.datasets import make_blobs

from bench import datasets

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def blobs():
    """Five well-separated Gaussian groups, 2,000 × 32, read-only."""
    X, y = make_blobs(2000, 32, centers=5, random_state=0)
    X = X.astype(np.float32)
    X.flags.writeable = False
    return X, y


@pytest.fixture(scope="session")
def real_data():
    """Loads a real set by name, or skips the test where the data is absent."""

    def load(name):
        if not (datasets.DEFAULT_FOLDER / f"{name}.npz").exists():
            pytest.skip(f"{name}.npz is not in {datasets.DEFAULT_FOLDER}; set FASTDC_DATA")
        return datasets.load(name)

    return load
