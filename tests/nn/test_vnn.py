"""Covariances, their filters, and the VNN modules."""

import copy

import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.decomposition import PCA

import tprod
from tests import oracles
from tests.factories import TRANSFORMS, Batched, assert_close, get, random
from tprod import covariance, nn

X = random((50, 6)) @ random((6, 6), seed=1)
C = np.cov(X.T) / np.linalg.eigvalsh(np.cov(X.T))[-1]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_streaming_covariance_under_a_large_mean(put):
    running = covariance.RunningCovariance()
    for batch in np.split(X + 1e8, [1, 1, 20]):
        running.update(put(batch))
    assert_close(running.covariance, np.cov(X.T), 1e-7)
    assert_close(covariance.sample_covariance(put(X)), np.cov(X.T), 1e-13)


@pytest.mark.parametrize("name", ["dct", "fft"])
def test_covariance_tensor(name):
    M, series = TRANSFORMS[name](4)[1], random((30, 3, 4))
    found = covariance.RunningCovariance(name).update(series[:9]).update(series[9:]).covariance
    expected = np.array([np.cov(face.T) for face in oracles.faces(series, M)])
    assert_close(oracles.faces(found, M), expected, 1e-12)
    scores = covariance.fourier_transform(series, found, name)
    variances = [np.diag(np.linalg.eigvalsh(face)[::-1]) for face in expected]
    assert_close([np.cov(face.T) for face in oracles.faces(scores, M)], variances, 1e-12)


def test_thresholded_covariance():
    is_kept = np.abs(np.corrcoef(X.T)) >= 0.4
    assert 6 < is_kept.sum() < 36
    assert_close(covariance.thresholded_covariance(X, 0.4).toarray(), np.cov(X.T) * is_kept, 1e-13)


def test_filters_act_on_principal_components():
    taps, centred = [0.5, -1, 2], X - X.mean(axis=0)
    values, axes = covariance.principal_axes(C)
    scores = covariance.fourier_transform(centred, C)
    assert_close(np.abs(scores), np.abs(PCA().fit_transform(X)), 1e-10)
    assert_close(covariance.fourier_transform(scores, C, inverse=True), centred, 1e-12)
    filtered = tprod.polynomial_filter(C, centred.T, taps).T
    assert_close(filtered, centred @ (0.5 * np.eye(6) - C + 2 * C @ C), 1e-12)
    assert_close(
        covariance.fourier_transform(filtered, C),
        scores * covariance.frequency_response(taps, values),
        1e-12,
    )

    for i, narrow in enumerate(covariance.narrowband_taps(C)):  # Theorem 1
        assert_close(axes[:, i] @ tprod.polynomial_filter(C, centred.T, narrow), scores[:, i], 1e-6)
    with pytest.raises(ValueError, match="SpectralFilterBank"):
        covariance.narrowband_taps(np.diag(np.arange(1.0, 31)))
    bank = nn.SpectralFilterBank(C, 3).double()
    bank(torch.tensor(centred)).sum().backward()
    assert_close(bank(torch.tensor(centred)), scores[:, :3], 1e-12)
    assert bank.gains.grad.shape == (3,)


def test_theorem_2():
    rng, variances, taps = np.random.default_rng(0), np.array([1, 0.5, 0.2]), [0, 2]
    found = covariance.filter_stability(rng.normal(size=(200_000, 3)) * variances**0.5, taps)
    kurtoses = np.sqrt(variances * (variances.sum() + variances))  # For a normal distribution.
    assert_close(found.kurtoses, kurtoses, 0.02)
    assert (found.k_min, found.kappa, found.lipschitz) == pytest.approx(
        (kurtoses[2], 2.7 / 0.5, 2 * kurtoses[0]), rel=0.03
    )
    sizes = [100, 10_000]
    estimates = [
        [np.cov((rng.normal(size=(n, 3)) * variances**0.5).T) for _ in range(40)] for n in sizes
    ]
    distances = np.array(
        [
            [covariance.filter_distance(taps, np.diag(variances), x) for x in own]
            for own in estimates
        ]
    )
    assert distances[0].mean() / distances[1].mean() == pytest.approx(10, rel=0.25)
    assert (np.mean(found.bound(sizes) >= distances.T, axis=0) >= found.probability(sizes)).all()


def by_formula(model, C, X, member=0):
    x = X[:, None]
    for layer in model.layers:
        powers = torch.stack([torch.linalg.matrix_power(C, k) for k in range(layer.taps)])
        x = (
            torch.einsum("fkg,kij,sgj->sfi", layer.weight[member], powers, x)
            + layer.bias[member, :, None]
        ).relu()
    if model.readout == "fixed":
        return x.mean((1, 2))[:, None], x
    pooled = x if model.readout == "nodes" else x.mean(2, keepdim=True)
    return torch.einsum("ofi,sfi->so", model.weight[member], pooled) + model.bias[member], x


def test_theorem_3():
    model, other = (
        nn.VNN(C, (3, 3), readout="fixed").double(),
        np.cov(X[:20].T) / np.linalg.norm(np.cov(X[:20].T), 2),
    )
    for layer in model.layers:
        layer.bias.data.zero_()
        layer.weight.data /= layer.weight.abs().sum(2).max()
    filters = [taps for layer in model.layers for taps in get(layer.weight[0].mT).reshape(-1, 2)]
    alpha = max(covariance.filter_distance(taps, C, other) for taps in filters)
    unit = torch.tensor(X / np.linalg.norm(X, axis=1, keepdims=True))
    moved = (
        by_formula(model, torch.tensor(C), unit)[1]
        - by_formula(model, torch.tensor(other), unit)[1]
    )
    assert 0 < moved.norm(dim=2).max() <= covariance.network_bound(2, 3, alpha) == 6 * alpha


@pytest.mark.parametrize("form", ["dense", "sparse", "implicit"])
@pytest.mark.parametrize(
    ("readout", "outputs"), [("nodes", 1), ("nodes", 3), ("mean", 2), ("fixed", 1)]
)
@pytest.mark.parametrize("members", [None, 2])
def test_one_face_gives_the_matrix_formulas(form, readout, outputs, members, device):
    F = random((6, 4)) / 3
    A = F @ F.T if form == "implicit" else random((6, 6)) / 3
    given = {"dense": A, "sparse": scipy.sparse.csr_array(A), "implicit": nn.ImplicitOperator(F)}[
        form
    ]
    model = nn.VNN(given, (4, 3, 5), 3, outputs, readout, members=members).to(device, torch.float64)
    batch = torch.tensor(random((members or 1, 7, 6)), device=device)
    expected = torch.stack(
        [by_formula(model, batch.new_tensor(A), x, i)[0] for i, x in enumerate(batch)]
    )
    probe = torch.randn_like(expected)
    wanted = torch.autograd.grad(expected, list(model.parameters()), probe)
    inputs = batch if members else batch[0]
    for route in (inputs, inputs.as_subclass(Batched)):
        found = model(route).reshape(expected.shape)
        assert_close(found, expected, 1e-12)
        for pair in zip(
            torch.autograd.grad(found, list(model.parameters()), probe), wanted, strict=True
        ):
            assert_close(*pair, 1e-11)
    total = model.shares(inputs).sum(-2) + (0 if model.bias is None else model.bias)
    assert_close(total.reshape(expected.shape), expected, 1e-12)


def test_second_derivatives_autocast_compilation_and_meta():
    model, batch = nn.VNN(C, (2, 2)).double(), torch.tensor(X[:3])

    def function(weight):
        return torch.func.functional_call(model, {"layers.0.weight": weight}, batch)

    assert torch.autograd.gradgradcheck(function, model.layers[0].weight)
    assert_close(
        torch.compile(model, backend="aot_eager", fullgraph=True)(batch), model(batch), 1e-12
    )
    expected = model.float()(batch.float())
    assert_close(torch.autocast("cpu")(model)(batch.float()).float(), expected, 0.05)
    assert model.to("meta")(batch.float().to("meta")).shape == (3, 1)


def test_the_mean_readout_ignores_the_order_and_number_of_nodes():
    model, order, batch = nn.VNN(C, readout="mean").double(), [3, 0, 5, 1, 4, 2], torch.tensor(X)
    expected = model(batch)
    model.covariance = C[np.ix_(order, order)]
    assert_close(model(batch[:, order]), expected, 1e-12)
    model.covariance = np.kron(C, np.full((2, 2), 0.5))  # Each node split in two.
    assert_close(model(batch.repeat_interleave(2, dim=1)), expected, 1e-12)
    with pytest.raises(ValueError, match="readout='mean'"):
        nn.VNN(C).covariance = np.eye(5)


@pytest.mark.parametrize("members", [None, 3])
def test_a_sweep_is_each_covariance_in_turn(members, device):
    model = nn.VNN(C, (3, 2), members=members).to(device, torch.float64)
    stack, batch = (
        np.array([np.cov(X[:n].T) for n in (5, 9, 20, 50)]),
        torch.tensor(X, device=device),
    )
    for found, one in zip(model.sweep(batch, stack), stack, strict=True):
        other = copy.deepcopy(model)
        other.covariance = one
        assert_close(found, other(batch), 1e-12)


@pytest.mark.parametrize("name", ["dct", "fft", "identity"])
def test_a_vnn_over_a_covariance_tensor(name, device):
    M, series = TRANSFORMS[name](4)[1], random((9, 5, 4))
    tensor = covariance.sample_covariance(series, name)
    model = nn.VNN(tensor, (3,), readout="mean", transform=name).to(device, torch.float64)
    taps, bias = get(model.layers[0].weight)[..., 0], get(model.layers[0].bias)
    taps = taps if name == "fft" else np.tensordot(np.linalg.inv(M), taps, 1)
    x = series.swapaxes(0, 1)
    shifted = oracles.product(tensor, x, M)
    features = [
        sum(
            oracles.product(term.reshape(-1, 1, 4), taps[None, None, :, f, k], M)
            for k, term in enumerate((x, shifted))
        ).real
        for f in range(3)
    ]
    pooled = (np.reshape(features, (3, 5, 9, 4)) + bias.T[:, None, None]).clip(0).mean(axis=1)
    expected = np.einsum("fst,tf->s", pooled, get(model.weight)[:, 0, :, 0]) / 4
    assert_close(model(torch.tensor(series, device=device))[:, 0], expected, 1e-11)


@pytest.mark.parametrize("readout", ["mean", "nodes"])
@pytest.mark.parametrize("own_batches", [(), (3,)])
def test_an_ensemble_in_parts_gives_what_small_batches_give(readout, own_batches):
    network = nn.VNN(C, widths=(64, 64), readout=readout, members=3).double()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.normal_()
    batch = torch.randn(*own_batches, 1001, len(C), dtype=torch.float64)

    def results(parts):
        chunks = batch.chunk(parts, dim=-2)
        outputs = torch.cat([network(part) for part in chunks], dim=1)
        return outputs, *torch.autograd.grad(outputs.square().sum(), list(network.parameters()))

    for whole, joined in zip(results(1), results(10), strict=True):
        assert_close(whole, joined, 1e-10)


@torch.no_grad()
def test_a_sweep_in_parts_gives_what_each_covariance_gives():
    network, stack = nn.VNN(C, widths=(64,)).double(), np.array([C, C / 2, C @ C])
    batch = torch.randn(1001, len(C), dtype=torch.float64)
    for found, matrix in zip(network.sweep(batch, stack), stack, strict=True):
        network.covariance = matrix
        assert_close(found, network(batch), 1e-12)


@pytest.mark.parametrize("readout", ["mean", "nodes"])
def test_a_batch_shared_among_threads_gives_what_its_parts_give(readout):
    network = nn.VNN(C, widths=(64, 64), readout=readout).double()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.normal_()
    batch = torch.randn(1001, len(C), dtype=torch.float64)

    def results(parts):
        outputs = torch.cat([network(part) for part in batch.chunk(parts)])
        return outputs, *torch.autograd.grad(outputs.square().sum(), list(network.parameters()))

    for whole, joined in zip(results(1), results(10), strict=True):
        assert_close(whole, joined, 1e-10)
