"""The Triton kernels without a GPU: run by the interpreter, and compiled for real cards."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

from bench.gpu.cases import AWKWARD, Case, Inputs, errors, make_inputs, results
from fastdc import ops
from fastdc.ops import backend

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.compiler import ASTSource  # noqa: E402

from bench.gpu.checks import LAUNCHES  # noqa: E402

TYPES = {torch.float32: "*fp32", torch.bfloat16: "*bf16", torch.int64: "*i64", int: "i32", float: "fp32"}


def test_kernels_match_float64_in_the_interpreter():
    """In its own process, as Triton chooses the interpreter on import. It fails unless each kernel ran."""
    command = [sys.executable, "-m", "bench.gpu", "--dry-run", "--only", "sizes", "huge", "repeat"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for case in AWKWARD:
        assert f"| {case} | {sum(LAUNCHES.values()) if case.n else 0} |" in run.stdout


def without_values(case):
    """Meta tensors raise on any read of a value, which on a GPU would be a wait that breaks graph capture."""
    return Inputs(*(tensor.to("meta") for tensor in make_inputs(case)))


@pytest.fixture
def compile_launches(monkeypatch):
    """`compile_launches(capability)` makes each launch build a cubin, and returns where the PTX is kept."""

    def start(capability):
        built = {}

        def build(kernel, *arguments, grid, warmup, **keywords):
            options = {name: keywords.pop(name) for name in set(keywords) - set(kernel.arg_names)}
            signature = dict.fromkeys(kernel.arg_names, "constexpr")
            for name, value in zip(kernel.arg_names, arguments, strict=False):
                if value is None:
                    keywords[name] = None
                else:
                    signature[name] = TYPES[getattr(value, "dtype", type(value))]
            if "SPAN" in keywords:
                signature["K"] = TYPES[type(keywords.pop("K"))]
            source = ASTSource(kernel, signature, keywords)
            code = triton.compile(source, GPUTarget("cuda", capability, 32), options).asm
            assert code["cubin"]
            assert "atom." not in code["ptx"]  # atomic sums have no fixed order
            built[kernel.__name__] = code["ptx"]

        monkeypatch.setattr(triton.JITFunction, "run", build)
        monkeypatch.setattr(backend, "has_triton", lambda _: True)
        return built

    return start


@pytest.mark.parametrize("capability", [80, 90])
def test_each_kernel_compiles_and_no_launcher_reads_a_value(compile_launches, capability):
    built = compile_launches(capability)
    list(results(ops, without_values(Case(5, 3, 2)), 1.0))
    assert built.keys() == LAUNCHES.keys()
    assert all(f".target sm_{capability}" in ptx for ptx in built.values())


def test_tiled_matrix_products_compile(compile_launches):
    built = compile_launches(90)
    z, mu, p, _ = without_values(Case(5, 35, 17, dtype=torch.bfloat16))
    ops.clustering_gradients(z, mu, p, 2.0, 1.0)
    assert "mma" in built["clustering_gradients_kernel"]


def test_torchs_path_reads_no_value_on_another_device():
    assert all(value.is_meta for _, value in results(ops, without_values(Case(5, 3, 2)), 1.0))


@pytest.mark.parametrize(
    ("installed", "capability", "expected"),
    [(True, (8, 0), True), (True, (7, 5), False), (False, (9, 0), False)],
)
def test_cuda_needs_triton_and_a_card_it_supports(monkeypatch, installed, capability, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(backend, "_compare_with_torch", lambda _: None)
    if not installed:
        monkeypatch.setitem(sys.modules, "triton", None)
    assert backend._kernels_work.__wrapped__(torch.device("cuda")) == expected


def test_the_first_use_check_passes_right_kernels():
    script = "import torch, fastdc.ops.backend as b; b._compare_with_torch(torch.device('cpu'))"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (mock.Mock(side_effect=RuntimeError("Failed to find C compiler\nat length")), "C compiler$"),
        (lambda z, mu, alpha: torch.zeros(len(z), len(mu)), "soft_assign gives a wrong result"),
    ],
)
def test_kernels_that_fail_or_err_are_not_trusted(monkeypatch, kernel, cause):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr("fastdc.kernels.soft_assign", kernel)
    with pytest.warns(UserWarning, match=f"torch's own ops.*{cause}"):
        assert not backend._kernels_work.__wrapped__(torch.device("cpu"))


def test_a_new_number_of_clusters_seldom_compiles(monkeypatch):
    variants = set()

    def note(kernel, *arguments, grid, warmup, **keywords):
        fixed = [p.name for p in kernel.params if p.name in keywords and not p.do_not_specialize]
        variants.add((kernel.__name__, *(keywords[name] for name in fixed)))

    monkeypatch.setattr(triton.JITFunction, "run", note)
    monkeypatch.setattr(backend, "has_triton", lambda _: True)
    for n_clusters in range(1, 129):
        list(results(ops, without_values(Case(5, n_clusters, 16)), 1.0))
    assert len(variants) <= 4 * len(LAUNCHES)


@pytest.mark.parametrize("case", [Case(3, 3, 2, dtype=torch.float64), Case(0, 3, 2)], ids=str)
def test_what_the_kernels_cannot_take_goes_to_torch(compile_launches, case):
    built = compile_launches(90)
    assert max(errors(case).values()) < 1e-9
    z, mu, _, _ = make_inputs(Case(3, 3, backend.MAX_KERNEL_EMBEDDING + 1))
    assert ops.soft_assign(z, mu).sum() == pytest.approx(3)
    assert not built


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("case", [case for case in AWKWARD if case.kind != "extreme"], ids=str)
def test_kernels_match_float64_on_a_gpu(case):
    assert max(errors(case, "cuda").values()) <= case.tolerance
