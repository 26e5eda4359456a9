"""torch's path against the float64 reference, finite differences and the equations' own properties."""

from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from bench.gpu.cases import AWKWARD, Case, errors, make_inputs, results
from bench.reference import ops as reference
from fastdc import ops
from fastdc.ops import assignment


def assert_matches_reference(case, tolerance, seed=0):
    assert {name: error for name, error in errors(case, seed=seed).items() if error > tolerance} == {}


@pytest.fixture(scope="module", autouse=True, params=[assignment._FEW_DIFFERENCES, -1], ids=["few", "many"])
def either_backward_pass(request):
    with mock.patch.object(assignment, "_FEW_DIFFERENCES", request.param):
        yield


@pytest.mark.parametrize("case", AWKWARD, ids=str)
def test_awkward_inputs(case):
    assert_matches_reference(case, case.tolerance)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    n=st.integers(0, 40),
    K=st.sampled_from([1, 3, 10, 1000]),
    d=st.sampled_from([1, 2, 10, 17, 200]),
    k=st.sampled_from([1, 3, 50]),
    alpha=st.sampled_from([0.01, 1, 2.5, 20]),
    kind=st.sampled_from(["plain", "strided"]),
    block=st.sampled_from([500, 1 << 17]),
    seed=st.integers(0, 99),
)
def test_any_shape_in_float64(n, K, d, k, alpha, kind, block, seed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastdc.ops.blocks.CPU_BLOCK", block)
        assert_matches_reference(Case(n, K, d, k, alpha, kind, torch.float64), 1e-9, seed)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_many_blocks(dtype):
    case = Case(100, 30, 5, dtype=dtype, repeats=100)
    assert_matches_reference(case, case.tolerance)


@pytest.mark.parametrize("alpha", [1.0, 3.0])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_gradcheck(alpha, reduction):
    z, mu, p, neighbors = make_inputs(Case(4, 3, 2, k=2, dtype=torch.float64))
    for leaf in (z, mu, neighbors):
        leaf.requires_grad_()
    assert torch.autograd.gradcheck(ops.soft_assign, (z, mu, alpha))
    assert torch.autograd.gradcheck(ops.clustering_loss, (z, mu, p, alpha, reduction))
    assert torch.autograd.gradcheck(ops.manifold_loss, (z, neighbors, reduction))


@pytest.mark.parametrize("n", [0, 7])
def test_means_are_over_rows(n):
    z, mu, p, neighbors = make_inputs(Case(n, 3, 2))
    torch.testing.assert_close(ops.clustering_loss(z, mu, p), reference.clustering_loss(z, mu, p))
    torch.testing.assert_close(ops.manifold_loss(z, neighbors), reference.manifold_loss(z, neighbors))


@pytest.mark.parametrize("alpha", [1e-3, 1.0, 50.0, 1e6])
def test_extremes_stay_finite(alpha):
    """At large α the reference underflows to 0 / 0 on the far row, even in float64."""
    for name, value in results(ops, make_inputs(Case(30, 10, 10, kind="extreme")), alpha):
        assert value.isfinite().all(), name


def test_a_zero_code_has_a_bounded_gradient():
    _, dz, _ = ops.manifold_gradients(torch.zeros(1, 4), torch.ones(1, 3, 4), 1.0)
    assert dz.norm() == pytest.approx(1 / ops.NORM_FLOOR)


def test_an_empty_cluster_gets_no_target():
    q = torch.tensor([[0.5, 0.5, 0.0], [0.0, 0.0, 0.0]])
    assert torch.equal(ops.target_distribution(q), q)


def test_ties_go_to_the_first_center():
    z, mu = torch.ones(2, 3), torch.tensor([[5.0] * 3, [1.0] * 3, [1.0] * 3])
    assert ops.nearest_center(z, mu)[0].tolist() == ops.assignment_summary(z, mu, 1.0)[0].tolist() == [1, 1]


def test_nan_reaches_the_loss():
    """Training detects divergence by the loss."""
    z, mu, p, neighbors = make_inputs(Case(4, 3, 2))
    z[1, 0] = torch.nan
    assert ops.clustering_loss(z, mu, p).isnan()
    assert ops.manifold_loss(z, neighbors).isnan()


def test_targets_are_constants():
    z, mu, p, _ = (tensor.requires_grad_() for tensor in make_inputs(Case(4, 3, 2)))
    ops.clustering_loss(z, mu, p).backward()
    assert p.grad is None
    assert not ops.target_distribution(ops.soft_assign(z, mu)).requires_grad


def test_autocast_changes_nothing_and_inputs_are_untouched():
    inputs = make_inputs(Case(20, 5, 3))
    plain = dict(results(ops, inputs, 1.0))
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(dict(results(ops, inputs, 1.0)), plain, rtol=0, atol=0)
    torch.testing.assert_close(inputs, make_inputs(Case(20, 5, 3)), rtol=0, atol=0)


class LargestNewTensor(TorchDispatchMode):
    numel = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not function.is_view:
            self.numel = max(self.numel, result.numel())
        return result


def test_temporaries_do_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr("fastdc.ops.blocks.CPU_BLOCK", 4000)
    z, mu, p, neighbors = make_inputs(Case(500, 50, 4, k=10))
    with LargestNewTensor() as largest:
        ops.clustering_loss(z.requires_grad_(), mu, p).backward()
        ops.manifold_loss(z, neighbors).backward()
        ops.assignment_summary(z, mu, 1.0)
        ops.nearest_center(z, mu)
    assert z.numel() < largest.numel <= 4000
    with LargestNewTensor() as largest:
        ops.soft_assign(z, mu).backward(p)
    assert largest.numel == p.numel()


Z, MU, P, NEIGHBORS = make_inputs(Case(4, 3, 2))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.soft_assign(Z[0], MU), ValueError, r"z must have shape \(n, d\)"),
        (lambda: ops.soft_assign(Z, MU[:, :1]), ValueError, r"mu must have shape \(K, d=2\), got \(3, 1\)"),
        (lambda: ops.soft_assign(Z, MU[:0]), ValueError, "K must be at least 1"),
        (lambda: ops.soft_assign(Z.numpy(), MU), TypeError, "z must be a floating-point tensor"),
        (lambda: ops.soft_assign(Z, MU.long()), TypeError, "torch.int64"),
        (lambda: ops.soft_assign(Z, MU.to("meta")), ValueError, "mu is on meta, but z is on cpu"),
        (lambda: ops.soft_assign(Z, MU, alpha=0), ValueError, "alpha must be positive"),
        (lambda: ops.clustering_loss(Z, MU, P, alpha=torch.nan), ValueError, "alpha must be positive"),
        (lambda: ops.clustering_loss(Z, MU, P[:1]), ValueError, r"p must have shape \(n=4, K=3\)"),
        (lambda: ops.clustering_loss(Z, MU, P, reduction="max"), ValueError, "reduction must be"),
        (lambda: ops.target_distribution(P, P[0, :1]), ValueError, r"frequency must have shape \(K=3\)"),
        (lambda: ops.manifold_loss(Z, Z), ValueError, "neighbors must have shape"),
        (lambda: ops.manifold_loss(Z, NEIGHBORS[:, :0]), ValueError, "k must be at least 1"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
