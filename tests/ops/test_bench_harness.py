"""The benchmarks compare like with like, and the regression command can fail."""

import json

import pytest
import torch

from bench import ratios
from bench.speed import training_workloads
from bench.speed.op_workloads import chain, clustered


@pytest.mark.parametrize(
    ("variant", "chunk"), [("reference", None), ("reference", 16), ("reference, cdist", None)]
)
def test_chain_variants_give_the_same_gradients(variant, chunk):
    z, mu = clustered(50, 4, 3)
    torch.testing.assert_close(chain(variant, z, mu, chunk)(), chain("fastdc", z, mu)())


def test_training_variants_do_the_same_mathematics(monkeypatch):
    monkeypatch.setattr(training_workloads, "has_fast_bfloat16", lambda _: False)
    X = clustered(300, 10, 12)[0]
    ours, plain = (training_workloads.Training(X, widths=(16, 16, 4)) for _ in range(2))
    assert torch.equal(ours.refresh("fastdc")(), plain.refresh("reference")())
    assert ours.steps("fastdc", 20)() == pytest.approx(plain.steps("reference", 20)(), rel=1e-4)
    torch.testing.assert_close(ours.objective.network.centers, plain.model.centers, rtol=0, atol=1e-4)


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
