"""Time training steps of tensor networks and VNNs beside their textbook forms.

Run as `python -m benchmarks.networks`. It prints the tables of docs/performance.md.
"""

import functools

import numpy as np
import torch
from torch.nn.functional import cross_entropy, mse_loss

from benchmarks.textbook import TextbookLeapfrog, TextbookVNN
from benchmarks.timing import describe_machine, interleave, print_table
from tprod import nn

TENSOR_NETS = [((28, 28), 20, 4), ((28, 28), 20, 8), ((96, 32), 100, 4), ((96, 32), 100, 8)]
VNNS = [(104, (13, 13)), (68, (13, 13)), (100, (93, 93)), (300, (44, 44)), (500, (27,))]
BATCH, MEMBERS = 40, 100


def step_of(model, loss, X, y, fused=True, capture=False):
    """A user's own eager loop with Adam, or with `capture` the same as a CUDA graph."""
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=fused or None, capturable=capture)
    return functools.partial(nn.Step(lambda X, y: loss(model(X), y), optimizer, capture), X, y)


def tensor_net(shape, batch, depth, device="cpu"):
    """Ours and the textbook's, with the same weights, and their loss and data."""
    X, y = torch.randn(batch, *shape, device=device), torch.randint(10, (batch,), device=device)
    ours = nn.TensorNet(shape, 10, depth).to(device)
    return _agreeing(ours, TextbookLeapfrog(ours), X), (cross_entropy, X, y)


def covariance(nodes):
    C = torch.cov(torch.randn(nodes, 3 * nodes) + torch.randn(3 * nodes))
    return C / torch.linalg.eigvalsh(C)[-1]


def vnn(nodes, widths, device="cpu"):
    X, y = torch.randn(BATCH, nodes, device=device), torch.rand(BATCH, 1, device=device)
    ours = nn.VNN(covariance(nodes), widths, readout="fixed").to(device)
    return _agreeing(ours, TextbookVNN(ours), X), (mse_loss, X, y)


def _agreeing(ours, textbook, X):
    torch.testing.assert_close(ours(X), textbook(X), rtol=1e-4, atol=1e-4)
    return ours, textbook


def compare(ours, other, rounds=7):
    times = interleave({"ours": ours, "other": other}, rounds)
    ratio = np.median(times["other"] / times["ours"])
    return f"{ratio:.1f}× ({1e3 * np.median(times['ours']):.3g} ms)"


def step_rows(label, models, job):
    return [
        label,
        *(compare(*(step_of(m, *job, fused) for m in models)) for fused in (True, False)),
    ]


def ensemble_rows():
    nodes, widths = VNNS[0]
    ensemble = nn.VNN(covariance(nodes), widths, readout="fixed", members=MEMBERS)
    X, y = torch.randn(MEMBERS, BATCH, nodes), torch.rand(MEMBERS, BATCH, 1)
    members = [ensemble.member(i) for i in range(MEMBERS)]
    stack = torch.stack([covariance(nodes) for _ in range(89)])
    rows = []
    for label, models in (("textbook", list(map(TextbookVNN, members))), ("tprod", members)):
        steps = [step_of(model, mse_loss, X[i], y[i]) for i, model in enumerate(models)]

        @torch.no_grad()
        def one_by_one(model=models[0]):
            for C in stack:
                setattr(model, "C" if isinstance(model, TextbookVNN) else "covariance", C)
                model(X[0])

        training = compare(step_of(ensemble, mse_loss, X, y), lambda s=steps: [x() for x in s])
        sweep = compare(torch.no_grad()(lambda: members[0].sweep(X[0], stack)), one_by_one)
        rows.append([f"a loop over {label} models", training, sweep])
    return rows


def main():
    print(describe_machine(), end="\n\n")
    torch.manual_seed(0)
    rows = [
        step_rows(
            f"TensorNet, {s[0]} × {s[1]}, batch {batch}, depth {depth}",
            *tensor_net(s, batch, depth),
        )
        for s, batch, depth in [*TENSOR_NETS, ((28, 28), 200, 4), ((192, 64), 32, 4)]
    ]
    rows += [step_rows(f"VNN, {m} nodes, widths {widths}", *vnn(m, widths)) for m, widths in VNNS]
    print_table(["Step", "With fused Adam", "With default Adam"], rows)
    print_table(["Against", "A step of 100 VNNs", "A sweep over 89 covariances"], ensemble_rows())


if __name__ == "__main__":
    main()
