"""Tensor layers and blocks against their definitions."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian

from tests import oracles
from tests.factories import TRANSFORMS, Batched, assert_close, get, random
from tprod import nn
from tprod.nn.tensor_nets.networks import BLOCKS

REAL_OUTPUT = [name for name in TRANSFORMS if name not in ("unitary", "complex")]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def defined(kind, W, B, A, M, h, activation=torch.tanh):
    """The formulas in plain autograd, on A (rows, samples, tubes)."""
    M = torch.tensor(M + 0j, device=A.device)

    def times(weight, X, form=lambda faces: faces):
        left, right = ((x + 0j).matmul(M.T).permute(2, 0, 1) for x in (weight, X))
        return ((form(left) @ right).permute(1, 2, 0) @ M.inverse().T).real

    Z = torch.zeros_like(A)
    for weight, bias in zip(W, B[:, :, None], strict=True):
        if kind == "plain":
            A = activation(times(weight, A) + bias)
        elif kind == "residual":
            A = A + h * activation(times(weight, A) + bias)
        elif kind == "antisymmetric":
            A = A + h * activation(times(weight, A, lambda x: x - x.mH) - 1e-4 * A + bias)
        else:
            Z = Z - h * activation(times(weight, A, torch.adjoint) + bias)
            A = A + h * activation(times(weight, Z) + bias)
    return A


def assert_matches_definition(block, kind, M, batch):
    batch.requires_grad_()
    W, B, sigma = block.spatial_weight(), block.spatial_bias(), getattr(torch, block.activation)
    expected = defined(kind, W, B, batch.transpose(0, 1), M, block.step, sigma).transpose(0, 1)
    actual, probe, inputs = block(batch), torch.randn_like(batch), [batch, *block.parameters()]
    assert_close(actual, expected, 1e-11)
    gradients = (torch.autograd.grad(output, inputs, probe) for output in (actual, expected))
    for found, wanted in zip(*gradients, strict=True):
        assert_close(found, wanted, 1e-10)


@pytest.mark.parametrize("name", REAL_OUTPUT)
@pytest.mark.parametrize("tubes", [1, 2, 5, 6])
def test_linear_layer_is_the_product(name, tubes, device):
    transform, M = TRANSFORMS[name](tubes)
    layer = nn.TensorLinear(4, 3, tubes, transform).to(device, torch.float64)
    W, B, A = random((3, 4, tubes)), random((3, tubes), seed=1), random((4, 7, tubes), seed=2)
    layer.set_spatial(W, B)
    assert_close(layer.spatial_weight(), W, 1e-12)
    output = layer(torch.tensor(A, device=device).transpose(0, 1)).transpose(0, 1)
    assert_close(output, oracles.product(W, A, M) + B[:, None], 1e-12)


def test_fourier_layer_is_its_block_circulant_matrix():
    layer = nn.TensorLinear(4, 3, 5, "fft", bias=False).double()
    matrix = jacobian(
        lambda x: layer(x.reshape(5, 4).T[None])[0].T.flatten(), torch.ones(20).double()
    )
    assert_close(matrix, oracles.block_circulant(get(layer.spatial_weight())), 1e-13)


@pytest.mark.parametrize("kind", BLOCKS)
@pytest.mark.parametrize("name", REAL_OUTPUT)
def test_blocks_and_their_gradients(kind, name, device):
    transform, M = TRANSFORMS[name](6)
    block = BLOCKS[kind](4, 6, 3, 0.3, transform).to(device, torch.float64)
    assert_matches_definition(block, kind, M, torch.randn(5, 4, 6, device=device).double())


@pytest.mark.parametrize("kind", BLOCKS)
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 4, 6), {"bias": "tube"}),
        ((3, 5, 1), {"transform": "identity", "activation": "relu"}),
        ((3, 1, 5), {"activation": "relu"}),
        ((301, 16, 15), {}),  # Enough to be shared among threads.
    ],
)
def test_other_shapes_and_options(kind, shape, options, device):
    block = BLOCKS[kind](*shape[1:], 2, **options).to(device, torch.float64)
    for block.reversible in (False, True):
        batch = torch.randn(shape, device=device).double()
        assert_matches_definition(block, kind, oracles.dct(shape[2]), batch)


@pytest.mark.parametrize("kind", BLOCKS)
@pytest.mark.parametrize("reversible", [False, True])
def test_torchs_own_kernels_agree_with_the_hosts(kind, reversible):
    block, batch = BLOCKS[kind](4, 6, 3, transform="fft").double(), torch.randn(5, 4, 6).double()
    block.reversible = reversible
    assert_matches_definition(block, kind, oracles.dft(6), batch.as_subclass(Batched))


@pytest.mark.parametrize("name", ["dct", "fft"])
def test_published_backward_formulas(name):
    M, block = TRANSFORMS[name](5)[1], nn.PlainBlock(4, 5, transform=name).double()
    A, upstream = random((4, 3, 5)), random((4, 3, 5), seed=1)
    batch = torch.tensor(A.swapaxes(0, 1), requires_grad=True)
    block(batch).backward(torch.tensor(upstream.swapaxes(0, 1)))

    def transposed(X):
        return oracles.tensor(oracles.adjoint(oracles.faces(X, M)), M, (5,))

    W, B = get(block.spatial_weight()[0]), get(block.spatial_bias()[0])
    inner = upstream / np.cosh(oracles.product(W, A, M) + B[:, None]) ** 2
    assert_close(batch.grad.transpose(0, 1), oracles.product(transposed(W), inner, M), 1e-12)
    # A step of 1 on W and B leaves their gradients to be read off.
    block.weight_faces.data -= block.weight_faces.grad * (5 if name == "fft" else 1)
    block.bias_slices.data -= block.bias_slices.grad
    assert_close(
        W - get(block.spatial_weight()[0]), oracles.product(inner, transposed(A), M), 1e-12
    )
    assert_close(B - get(block.spatial_bias()[0]), inner.sum(axis=1), 1e-12)


@pytest.mark.parametrize("reversible", [False, True])
def test_second_and_forward_derivatives(reversible):
    block = nn.LeapfrogBlock(2, 3, 2).double()
    block.reversible = reversible

    def function(A, faces):
        return torch.func.functional_call(block, {"weight_faces": faces}, A)

    inputs = torch.randn(2, 2, 3).double().requires_grad_(), block.weight_faces
    assert torch.autograd.gradcheck(
        function, inputs, check_forward_ad=True, check_batched_grad=True
    )
    assert torch.autograd.gradgradcheck(function, inputs)
    assert_close(torch.func.jacrev(block)(inputs[0]), jacobian(block, inputs[0]), 1e-12)


@pytest.mark.parametrize("transform", ["dct", "fft", "banded"])
def test_leapfrog_is_invertible_and_preserves_volume(transform):
    block = nn.LeapfrogBlock(3, 4, 30, 0.7, transform).double()
    start = torch.randn(2, 1, 3, 4).double()
    assert_close(torch.stack(block.inverse(*block.evolve(*start))), start, 1e-9)
    matrix = jacobian(lambda both: torch.stack(block.evolve(*both)), start).reshape(24, 24)
    assert matrix.det().item() == pytest.approx(1)
    assert (matrix - torch.eye(24)).norm() > 1


def test_reversible_memory_does_not_grow_with_depth():
    def saved_activations(depth, reversible):
        net, sizes = nn.TensorNet((4, 5), 3, depth, reversible=reversible), []

        def count(tensor):
            sizes.append(tensor.numel() * (1000 in tensor.shape))
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            net(torch.ones(1000, 4, 5))
        return sum(sizes)

    assert saved_activations(2, True) == saved_activations(40, True) > 0
    assert saved_activations(40, False) > 10 * saved_activations(2, False)


def test_an_overwritten_output_leaves_the_gradient_right():
    block, batch = nn.PlainBlock(3, 4, 2), torch.randn(2, 3, 4)
    outputs = block(batch).mul_(3), 3 * block(batch)
    assert_close(*(torch.autograd.grad(x.sum(), block.weight_faces)[0] for x in outputs), 1e-6)


@pytest.mark.parametrize(
    ("shape", "tensor", "matrix", "totals"),
    [
        ((28, 28), 22_736, 615_440, (96_040, 183_960)),
        ((3, 32, 32), 297_984, 9_440_256, (1_210_816, 2_390_592)),
    ],
)
def test_published_parameter_counts(shape, tensor, matrix, totals):
    def count(module):
        return sum(parameter.numel() for parameter in module.parameters())

    assert count(nn.TensorNet(shape, 10, 2).block) == 2 * tensor
    assert count(nn.MatrixNet(shape, 10, 1).block) == matrix
    for depth, total in zip((4, 8), totals, strict=True):
        assert count(nn.TensorNet(shape, 10, depth, head="tubal", bias="tube")) == total


@pytest.mark.parametrize("name", ["dct", "real"])
def test_tubal_softmax_and_losses(name):
    (transform, M), outputs, labels = TRANSFORMS[name](5), random((3, 4, 5)), [2, 0, 3]
    faces = np.exp(outputs @ M.T)
    faces /= faces.sum(axis=1, keepdims=True)
    softmax = get(nn.tubal_softmax(torch.tensor(outputs), transform))
    assert_close(softmax @ M.T, faces, 1e-12)
    assert_close(softmax.sum(axis=1)[0], np.linalg.solve(M, np.ones(5)), 1e-12)
    expected = (np.log(faces[range(3), labels]) ** 2).sum() / (2 * 5 * 3)
    assert_close(
        nn.tubal_loss(torch.tensor(outputs), torch.tensor(labels), transform), expected, 1e-12
    )

    head, batch = nn.TubalHead(4, 5, 4, transform).double(), torch.tensor(outputs)
    head.linear.set_spatial(np.eye(4)[..., None] * np.linalg.solve(M, np.ones(5)), np.zeros((4, 5)))
    assert_close(head.loss(head(batch), torch.tensor(labels)), expected, 1e-12)
    assert nn.squared_error(torch.tensor([[1.0, 2.0], [0, 1]]), torch.tensor([0, 1])) == 1


def test_smoothness():
    net = nn.TensorNet((3, 4), 2, 3, transform="banded").double()
    stacks = get(net.block.spatial_weight()), get(net.block.spatial_bias())
    expected = sum(np.linalg.norm(x[j + 1] - x[j]) for x in stacks for j in range(2)) / 2
    assert nn.smoothness(net).item() == pytest.approx(expected)
    net.block.set_spatial(np.ones((3, 3, 3, 4)))
    nn.smoothness(net).backward()
    assert not net.block.weight_faces.grad.any()
    assert nn.smoothness(nn.TensorNet((3, 4), 2, 1)) == 0


@pytest.mark.parametrize("transform", ["dct", "fft"])
def test_modules_can_be_moved_saved_and_copied(transform, device):
    net, other = (nn.TensorNet((4, 6), 3, transform=transform, bias=False) for _ in range(2))
    batch = torch.randn(1, 4, 6)
    assert "block.transform.analysis" in net.state_dict()
    other.to(device).load_state_dict(net.state_dict())
    for twin in (other, copy.deepcopy(other), pickle.loads(pickle.dumps(other))):
        assert_close(twin(batch.to(device)), net(batch), 1e-5)
    assert_close(other.bfloat16()(batch.to(device).bfloat16()).float(), net(batch), 0.05)
    exact = nn.TubeTransform(transform, 6).double().analysis
    assert torch.equal(other.double().block.transform.analysis.cpu(), exact)
    with pytest.raises(RuntimeError, match="another transform"):
        nn.TensorNet((4, 6), 3).load_state_dict(
            nn.TensorNet((4, 6), 3, transform="haar").state_dict()
        )


@pytest.mark.parametrize(
    "options",
    [{}, {"reversible": True, "transform": "fft"}, {"block": "antisymmetric", "head": "tubal"}],
)
def test_autocast_compilation_and_meta(options, device):
    net = nn.TensorNet((2, 3, 4), 3, 2, **options).to(device)
    batch, labels = torch.randn(5, 2, 3, 4, device=device), torch.arange(5, device=device) % 3

    def gradient(forward):
        return torch.autograd.grad(
            net.loss(forward(batch).float(), labels), net.block.weight_faces
        )[0]

    assert_close(gradient(torch.autocast(device, torch.bfloat16)(net)), gradient(net), 0.1)
    compiled = torch.compile(net, backend="aot_eager", fullgraph="reversible" not in options)
    assert_close(gradient(compiled), gradient(net), 1e-5)
    net.to("meta").loss(net(batch.to("meta")), labels.to("meta")).backward()
    assert net.block.weight_faces.grad.is_meta


def test_eigenvalues_are_those_of_the_block_circulant_matrix():
    block = nn.ResidualBlock(3, 4, transform="fft").double()
    expected = np.linalg.eigvals(oracles.block_circulant(get(block.spatial_weight()[0])))
    assert_close(np.poly(nn.face_eigenvalues(block).ravel()), np.poly(expected), 1e-10)
    for transform in ("fft", "dct"):
        values = nn.face_eigenvalues(nn.AntisymmetricBlock(5, 4, 2, transform=transform).double())
        assert_close(values.real, np.full((2, 4, 5), -1e-4), 1e-9)


@pytest.mark.parametrize("kind", ["leapfrog", "residual"])
def test_the_step_condition_is_sharp(kind):
    block = BLOCKS[kind](3, 4, 300, bias=False).double()
    block.weight_faces.data[:] = 0.2 * torch.randn(4, 3, 3) - torch.eye(3)
    limit, batch, growth = nn.stable_step(block)[0], 1e-80 * torch.randn(1, 3, 4).double(), []
    for block.step in (0.97 * limit, 1.03 * limit):
        growth.append((block(batch).norm() / batch.norm()).item())
    assert growth[0] < 10 < 1e3 < growth[1]


def test_only_leapfrog_stays_level_through_100_layers():
    plain, residual, leapfrog = nn.compare_blocks((8, 6)).values()
    assert max(plain.activations[-1], plain.gradients[0]) < 0.05
    assert min(residual.activations[-1], residual.gradients[0]) > 1e3
    assert all(len(x) == 101 and 0.3 < x.min() <= x.max() < 3 for x in leapfrog)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.TensorNet((4, 4), 3, head="tubal", transform="fft"), "needs a real M"),
        (lambda: nn.tubal_softmax(torch.ones(1, 2, 4), "fft"), "needs a real M"),
        (lambda: nn.TensorLinear(2, 2, 3, TRANSFORMS["unitary"](3)[0]), "activations complex"),
        (lambda: nn.TensorLinear(2, 2, 3, torch.eye(3, requires_grad=True)), "hold M fixed"),
        (lambda: nn.TensorNet((4, 5), 3)(torch.ones(2, 5, 4)), r"must be \(samples, 4, 5\)"),
        (lambda: nn.TensorNet((4, 5), 3, block="plain", reversible=True), "cannot be undone"),
        (lambda: nn.TensorNet((4, 5), 3, step=0), "step is 0"),
        (lambda: nn.MatrixNet((3, 224, 224), 3), "past the limit"),
        (lambda: nn.TensorLinear(2, 3, 4).set_spatial(torch.ones(2, 3, 4)), r"must be \(3, 2, 4\)"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
