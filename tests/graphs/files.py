"""Small generated inputs of the graph commands, which the manual's tests use too."""

import numpy as np
import pandas as pd


def ring_series(steps=120, nodes=6, seed=0):
    """Each node repeats what its neighbour read one step before, so only the graph foretells it."""
    noise = np.random.default_rng(seed).normal(size=steps + nodes)
    series = np.column_stack([noise[nodes - i : nodes - i + steps] for i in range(nodes)])
    return 50 + 5 * series, np.eye(nodes, k=1)


def write_graph_files(folder):
    series, adjacency = ring_series()
    names = [f"s{i}" for i in range(len(adjacency))]
    times = pd.date_range("2024-01-01", periods=len(series), freq="5min", name="time")
    pd.DataFrame(series.round(2), times, names).to_csv(folder / "speeds.csv")
    pd.DataFrame({"from": names[:-1], "to": names[1:]}).to_csv(folder / "roads.csv", index=False)
    people = {"id": list("abcdefghijklmnop"), "team": ["red", "blue", None, "blue"] * 4}
    pd.DataFrame(people | {"age": [20, None, 41, 35] * 4}).to_csv(
        folder / "people.csv", index=False
    )
