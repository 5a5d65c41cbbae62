"""Rebuild the tables of the TM-GCN paper (Malik et al., 2021), and add tprod's own model.

    python examples/dynamic_graphs.py FOLDER

FOLDER holds the Bitcoin OTC, Bitcoin Alpha and Chess files. Without it they are downloaded. Each
cell is the mean over seeds, the range of the seeds, and the published figure. A seed decides the
first weights and the negative pairs. Class weights and checkpoints are chosen on validation.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

import tprod
from tprod.datasets.graphs import GRAPHS

NAMES = ("bitcoin-otc", "bitcoin-alpha", "chess")
MODELS = {
    "WD-GCN": ("wdgcn", None),
    "EvolveGCN": ("evolvegcn", None),
    "GCN": ("gcn", None),
    "M1": ("tmgcn", "banded"),
    "M2": ("tmgcn", "banded-harmonic"),
    "pairwise": ("pairwise", None),
}
PUBLISHED = {
    "links": {
        "WD-GCN": (0.8071, 0.8795, 0.1279),
        "EvolveGCN": (0.6985, 0.7722, 0.0915),
        "GCN": (0.6847, 0.7655, 0.0899),
        "M1": (0.8026, 0.9318, 0.1882),
        "M2": (0.8458, 0.9631, 0.1514),
    },
    "edges": {
        "WD-GCN": (0.3562, 0.2533, 0.4311),
        "EvolveGCN": (0.3483, 0.2273, 0.4351),
        "GCN": (0.3402, 0.2381, 0.4342),
        "M1": (0.3660, 0.3243, 0.4708),
        "M2": (0.4361, 0.2466, 0.4513),
    },
}
TITLES = {
    "links": "Link prediction: MAP under the paper's evaluation",
    "hard": "Link prediction: MAP under the hard evaluation",
    "edges": "Edge classification: F1 of the negative edges, and accuracy on Chess",
}
LEFT_OUT = """\
Not reproduced:
- SBM. It was generated without a seed, and the released code gives each method other negatives.
- Reddit. The reduction to 3,818 nodes was not released.
- How the Bitcoin F1 figures were selected. They rest on 42 and 27 negative test edges."""


def figures(task, graph, name, label, seed, options):
    """The test figures of one run and of its trivial baselines, by table and row."""
    model, transform = MODELS[label]
    settings = {"transform": transform, "seed": seed, "device": options.device}
    if label != "pairwise" or options.quick:
        settings["epochs"] = 2 if options.quick else options.iterations
    if options.alphas and label != "pairwise":
        settings["alphas"] = options.alphas
    run = tprod.graphs.predict_links if task == "links" else tprod.graphs.classify_edges
    for method, scores in run(graph, model, GRAPHS[name].split, **settings).scores.items():
        row = label if method == model else method
        if task == "links":
            yield "links", row, scores["paper"]["MAP"]
            yield "hard", row, scores["hard"]["MAP"]
        else:
            yield "edges", row, scores.get("F1", scores["accuracy"])


def print_tables(results, names):
    for table, rows in results.items():
        print(
            f"\n{TITLES[table]}\n\n| Method | {' | '.join(names)} |\n|{' --- |' * (1 + len(names))}"
        )
        for row in sorted(rows, key=lambda row: row not in MODELS):
            cells = []
            for name in names:
                values = list(rows[row].get(name, {}).values()) or [np.nan]
                spread = f" ({min(values):.3f} to {max(values):.3f})" * (max(values) > min(values))
                published = PUBLISHED.get(table, {}).get(row)
                beside = f", published {published[NAMES.index(name)]:.3f}" if published else ""
                cells.append(f"{np.mean(values):.3f}{spread}{beside}".replace("nan", ""))
            print(f"| {row} | {' | '.join(cells)} |")
    print(f"\n{LEFT_OUT}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for runs.csv")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", choices=list(PUBLISHED), default=list(PUBLISHED))
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--iterations", type=int, help="by default 1,000 and 10,000")
    parser.add_argument("--alphas", nargs="+", type=float, help="the class weights to try")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--quick", action="store_true", help="two steps of M2 on one graph")
    options = parser.parse_args()
    names, models = (NAMES[1:2], ["M2"]) if options.quick else (NAMES, options.models)

    results = {}
    options.output.mkdir(parents=True, exist_ok=True)
    with (options.output / "runs.csv").open("w", newline="", buffering=1) as file:
        log = csv.writer(file)
        log.writerow(["table", "method", "graph", "seed", "score"])
        for name in names:
            graph = tprod.datasets.load_graph(name, options.folder)
            print(name, graph, flush=True)
            seeds = range(1 if options.quick else options.seeds)
            for task, label, seed in (
                (t, m, s) for t in options.tasks for m in models for s in seeds
            ):
                for table, row, value in figures(task, graph, name, label, seed, options):
                    results.setdefault(table, {}).setdefault(row, {}).setdefault(name, {})[seed] = (
                        value
                    )
                    log.writerow([table, row, name, seed, value])
    print_tables(results, names)


if __name__ == "__main__":
    main()
