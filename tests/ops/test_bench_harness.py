"""The benchmarks compare like with like, and the regression command can fail."""

import json

import pytest
import torch

from bench import ratios
from bench.speed.op_workloads import chain, clustered


@pytest.mark.parametrize(
    ("variant", "chunk"), [("reference", None), ("reference", 16), ("reference, cdist", None)]
)
def test_chain_variants_give_the_same_gradients(variant, chunk):
    z, mu = clustered(50, 4, 3)
    torch.testing.assert_close(chain(variant, z, mu, chunk)(), chain("fastdc", z, mu)())


def write_run(path, **seconds):
    entries = [
        {"group": "step", "stats": {"median": median}, "extra_info": {"variant": variant, "peak_bytes": 0}}
        for variant, median in seconds.items()
    ]
    path.write_text(json.dumps({"benchmarks": entries}))
    return str(path)


@pytest.mark.parametrize(
    ("new", "status"),
    [
        ({"fastdc": 3, "reference": 12}, 0),  # a slower machine
        ({"fastdc": 1.1, "reference": 4}, 0),
        ({"fastdc": 1.5, "reference": 4}, 1),
        ({"reference": 4}, 1),
    ],
)
def test_a_lost_or_missing_ratio_fails(tmp_path, capsys, new, status):
    saved = write_run(tmp_path / "saved.json", fastdc=1, reference=4)
    assert ratios.main([saved, write_run(tmp_path / "new.json", **new)]) == status
    assert ("FAIL" in capsys.readouterr().out) == bool(status)


@pytest.mark.parametrize("text", ["", "[]", '{"benchmarks": []}'])
def test_a_file_without_ratios_is_refused(tmp_path, text):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        ratios.main([str(tmp_path / "run.json")] * 2)
