"""The accuracy of the graph models beside their rivals, for docs/results.md.

Run as `python -m benchmarks.links TABLE [NAME ...]`, with the data in the folder TPROD_DATA.

- `events`: DyGLib's protocol (Yu et al., 2023), on uci and enron.
- `windows`: tprod's two evaluations, on bitcoin-otc, bitcoin-alpha, chess and uci.
- `cuts`: forecasts from files that end on a window's boundary, and from files that end later.
- `series`: forecasts of Los-loop.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import tprod
from tprod.graphs import DynamicGraph, LinkPredictor

BATCH = 200
VARIANTS = {
    "default": {},
    "fixed": {"tube_transform": "fixed"},
    "harmonic": {"tube_transform": "harmonic"},
    "identity": {"tube_transform": "identity"},
    "no-filter": {"graph_filter": False},
}


def read_events(data, name):
    if name == "enron":
        return pd.read_csv(data / "graphs/enron.csv.gz")
    names = ["source", "target", "time"]
    return pd.read_csv(data / "graphs/CollegeMsg.txt.gz", sep=" ", names=names)


def draw_negatives(events, batches, rng):
    """For each test event, its source with any target, and an earlier edge outside its batch."""
    base, times = events.to_numpy()[:, :2].max() + 1, events.time.to_numpy()
    pairs, earlier = (events.source * base + events.target).to_numpy(), []
    for rows in batches:
        first, last = times[rows[0]], times[rows[-1]]
        pool = np.setdiff1d(pairs[times <= first], pairs[(times >= first) & (times <= last)])
        earlier.append(rng.choice(pool, len(rows), replace=False))
    rows = np.concatenate(batches)
    return {
        "random": (events.source.to_numpy()[rows], rng.choice(events.target.unique(), len(rows))),
        "historical": np.divmod(np.concatenate(earlier), base),
    }


def usual_repeat_start(past):
    """As long before the last event as a pair takes, on average, to meet again."""
    times = past.groupby(["source", "target"]).time
    return past.time.max() - ((times.max() - times.min()) / (times.size() - 1)).fillna(0).mean()


MEMORIES = {
    "everything": lambda past: past.time.min(),
    "last 15%": lambda past: past.time.quantile(0.85),
    "usual repeat": usual_repeat_start,
}


def edge_bank(history, batches, start_of):
    """Whether a pair is among the events of `history` from some start until its batch."""
    pasts = (history.loc[: rows[0] - 1] for rows in batches)
    kept = (past[past.time >= start_of(past)] for past in pasts)
    known = [set(zip(past.source, past.target, strict=True)) for past in kept]

    def scores(source, target):
        pairs = enumerate(zip(source, target, strict=True))
        return np.array([pair in known[number // BATCH] for number, pair in pairs], float)

    return scores


def recency(events, times):
    """−log(time since the pair met) − log(time since the target was active)."""
    turned = events.rename(columns={"source": "target", "target": "source"})
    both = pd.concat([events, turned]).sort_values("time").assign(last=lambda x: x.time)

    def scores(source, target):
        asked = pd.DataFrame({"source": source, "target": target, "time": times})
        lasts = (
            pd.merge_asof(asked, both, on="time", by=by, allow_exact_matches=False)["last"]
            for by in (["source", "target"], "target")
        )
        return -sum(np.log((times - last).fillna(1e12)) for last in lasts).to_numpy()

    return scores


def on_events(data, name, options):
    events, rng = read_events(data, name), np.random.default_rng(options.seed)
    train_end, validation_end = events.time.quantile([0.7, 0.85])
    later, nodes = events[events.time > train_end], np.union1d(events.source, events.target)
    unseen = rng.choice(np.union1d(later.source, later.target), len(nodes) // 10, replace=False)
    is_seen = ~events.source.isin(unseen) & ~events.target.isin(unseen)
    rows = np.flatnonzero(events.time > validation_end)
    test, batches = events.iloc[rows], np.split(rows, range(BATCH, len(rows), BATCH))
    negatives, times = draw_negatives(events, batches, rng), test.time.to_numpy()

    def report(method, scores, start=None):
        edges, cells = scores(test.source.to_numpy(), test.target.to_numpy()), []
        for kind, pairs in negatives.items():
            both = np.column_stack([edges, scores(*pairs)])
            each = [
                average_precision_score(np.tile([1, 0], len(x)), x.ravel())
                for x in np.split(both, range(BATCH, len(both), BATCH))
            ]
            cells.append(f"{kind} {100 * np.mean(each):.2f}")
        cells += [f"{time.perf_counter() - start:.0f} s"] if start else []
        print(name, method, *cells, sep=" | ", flush=True)

    history = events[is_seen | (events.time > train_end)]
    for memory, start_of in MEMORIES.items():
        report(f"EdgeBank, {memory}", edge_bank(history, batches, start_of))
    report("recency", recency(events, times))
    for variant in options.variants:
        start, graph = time.perf_counter(), DynamicGraph.from_frame(events)
        model = LinkPredictor(**VARIANTS[variant], random_state=options.seed)
        model.fit(DynamicGraph.from_frame(events[is_seen & (events.time <= train_end)]))
        report(variant, lambda *ends, m=model, g=graph: m.score_pairs(*ends, times, graph=g), start)


def in_windows(data, name, options):
    if name == "uci":
        graph, split = DynamicGraph.from_frame(read_events(data, name)), None
    else:
        graph = tprod.datasets.load_graph(name, data)
        split = tprod.datasets.graphs.GRAPHS[name].split
    for variant in options.variants:
        scores = tprod.graphs.predict_links(
            graph,
            split=split,
            transform=VARIANTS[variant].get("tube_transform"),
            graph_filter=VARIANTS[variant].get("graph_filter", True),
            boosting=variant == "default",
            seed=options.seed,
        ).scores
        rows = {variant: scores.pop("pairwise"), **(scores if variant == "default" else {})}
        for method, own in rows.items():
            print(
                name,
                method,
                *(f"{k} {x['MAP']:.4f}" for k, x in own.items()),
                sep=" | ",
                flush=True,
            )


def after_cuts(data, name, options):
    """How many of the best 100 pairs among the 60 busiest nodes meet within the next two days."""
    events, length = read_events(data, name), 2 * 86400
    graph = DynamicGraph.from_frame(events, window="2d")
    model = LinkPredictor(max_epochs=1, random_state=options.seed).fit(graph, (13, 2))
    for hours in (0, 2, 24):
        hits = []
        for end in graph.axis.bounds[16:56] + 3600 * hours:
            past = events[events.time < end]
            busiest = past[-2000:][["source", "target"]].stack().value_counts().index[:60]
            pairs = pd.MultiIndex.from_product([busiest, busiest])
            ends = (pairs.get_level_values(x) for x in (0, 1))
            scores = model.score_pairs(*ends, graph=DynamicGraph.from_frame(past, window="2d"))
            met = events[(events.time >= end) & (events.time < end + length)]
            hits.append(
                pairs[np.argsort(-scores)[:100]]
                .isin(pd.MultiIndex.from_frame(met[["source", "target"]]))
                .sum()
            )
        print(
            name,
            f"{hours} hours past a boundary",
            f"{np.mean(hits):.1f} hits",
            sep=" | ",
            flush=True,
        )


def on_series(data, name, options):
    start = time.perf_counter()
    found = tprod.graphs.read_series(
        *(data / f"traffic/{name}_{x}.csv.gz" for x in ("speed", "adj"))
    )
    model = tprod.graphs.NodeForecaster(random_state=options.seed)
    print(tprod.graphs.forecast_nodes(found.series, found.adjacency, model).scores)
    print(f"{time.perf_counter() - start:.0f} s")


TABLES = {
    "events": (on_events, ["uci", "enron"]),
    "windows": (in_windows, ["bitcoin-otc", "bitcoin-alpha", "chess", "uci"]),
    "cuts": (after_cuts, ["uci"]),
    "series": (on_series, ["los"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    run, names = TABLES[options.table]
    for name in options.names or names:
        run(Path(os.environ["TPROD_DATA"]), name, options)


if __name__ == "__main__":
    main()
