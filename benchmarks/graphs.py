"""Time TM-GCN: the paper's link experiment, one iteration, and a graph of a million nodes.

Run as `python -m benchmarks.graphs`. It prints the tables of docs/performance.md.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import tprod
from benchmarks.timing import describe_machine, interleave, print_table, run_command
from tprod.graphs.published.models import Design, WindowModel, published_recipe
from tprod.graphs.sampling import NegativeSampler, edges_as_items
from tprod.nn import Step

ALPHA = 0.9


def link_steps(graph, windows, device="cpu"):
    """Our iteration, and one that gathers and concatenates each pair's embeddings."""
    edges = edges_as_items(graph.links, range(1, windows))
    pairs = NegativeSampler(graph, np.random.default_rng(0)).beside(edges, {"uniform": 19})
    model, recipe = (
        WindowModel(Design("links", "tmgcn"), graph, device=device),
        published_recipe(1, 0),
    )
    network, weights = model.network, np.array([[1 - ALPHA, ALPHA]])
    loss = model.objective(pairs, weights[:, pairs.label])

    W, U = (
        x.detach().reshape(-1, x.shape[-1]).clone().requires_grad_() for x in (network.W, network.U)
    )
    faces = torch.tensor(network.faces[:windows], device=device).flatten(0, 1)
    ends = [
        torch.tensor((pairs.window - 1) * graph.nodes + x, device=device).long() for x in pairs[1:3]
    ]
    labels, shares = torch.tensor(pairs.label, device=device).long(), torch.tensor(weights[0]).to(W)

    def textbook():
        Y = faces @ W
        return torch.nn.functional.cross_entropy(
            torch.cat([Y[x] for x in ends], 1) @ U, labels, shares
        )

    torch.testing.assert_close(loss(), textbook(), rtol=1e-3, atol=0)
    return {
        "tprod": Step(loss, recipe.build_optimizer(network.parameters())),
        "textbook": Step(textbook, recipe.build_optimizer([W, U]), capture=False),
    }


def write_generated(path, nodes):
    graph = tprod.datasets.block_model(nodes, 20, nodes // 50, degree=0.52, migrants=nodes // 100)[
        0
    ]
    window, source, target = graph.edges[:3]
    columns = {"source": graph.ids[source], "target": graph.ids[target], "time": window}
    pd.DataFrame(columns).to_csv(path, index=False)
    return f"{graph.nodes:,} nodes, {len(window):,} edges, 20 windows"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", nargs="*", type=int, default=[100_000, 1_000_000])
    options = parser.parse_args()

    print(describe_machine(), end="\n\n")
    rows, data = [], Path(os.environ["TPROD_DATA"])
    for preset in ("paper", "default"):
        file = data / "graphs/soc-sign-bitcoinotc.csv.gz"
        rows.append(
            [
                "Bitcoin OTC",
                preset,
                *run_command("graph", "link", file, "--split", "95,20,20", "--preset", preset),
            ]
        )
    with tempfile.TemporaryDirectory() as folder:
        for nodes in options.nodes:
            file = Path(folder, "edges.csv")
            made = write_generated(file, nodes)
            rows += [
                [made, x, *run_command("graph", "link", file, "--preset", x)]
                for x in ("paper", "default")
            ]
    print_table(["Graph", "Preset", "From file to score", "Peak memory"], rows)
    times = interleave(link_steps(tprod.datasets.load_graph("bitcoin-otc", data), 95), 5)
    cells = [f"{1e3 * np.median(x):.2f} ms" for x in times.values()]
    ratio = np.median(times["textbook"] / times["tprod"])
    print_table([*times, "Speed-up"], [[*cells, f"{ratio:.0f}×"]])


if __name__ == "__main__":
    main()
