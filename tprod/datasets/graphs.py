"""Dynamic graphs: the public ones of the TM-GCN paper, and a generated one."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tprod.arrays import Array, require_count
from tprod.datasets.downloads import Source, download

if TYPE_CHECKING:
    from tprod.graphs import DynamicGraph
    from tprod.graphs.windows import Window


class PublicGraph(NamedTuple):
    url: str
    files: tuple[str, ...]
    """The name that it is distributed under, and then others that it goes by."""
    window: str
    split: tuple[int, int, int]
    """The paper's."""


_SNAP = "https://snap.stanford.edu/data/"
GRAPHS = {
    "bitcoin-otc": PublicGraph(_SNAP, ("soc-sign-bitcoinotc.csv.gz",), "14d", (95, 20, 20)),
    "bitcoin-alpha": PublicGraph(_SNAP, ("soc-sign-bitcoinalpha.csv.gz",), "14d", (95, 20, 20)),
    "chess": PublicGraph(
        "http://konect.cc/files/",
        ("download.tsv.chess.tar.bz2", "out.chess.gz"),
        "distinct",
        (80, 10, 10),
    ),
    "reddit": PublicGraph(_SNAP, ("soc-redditHyperlinks-body.tsv",), "14d", (66, 10, 10)),
}


def load_graph(
    name: str,
    folder: str | os.PathLike[str] | None = None,
    *,
    window: "Window" = None,
    drop_partial: bool = True,
    keep_unused_ids: bool = True,
    undirected: bool = False,
) -> "DynamicGraph":
    """One of `GRAPHS` as the TM-GCN paper reads it, from `folder` or else by download.

    The keyword arguments are those of `DynamicGraph.from_events`, and their defaults the paper's.
    Reddit has all its nodes, since the paper does not say which 3,818 it kept.

    Credits: Kumar, Spezzano, Subrahmanian and Faloutsos, 2016 (Bitcoin); Kunegis, 2013 (Chess);
    Kumar, Hamilton, Leskovec and Jurafsky, 2018 (Reddit).
    """
    from tprod.graphs import DynamicGraph

    if name not in GRAPHS:
        raise ValueError(f"there is no graph {name!r}; use one of {', '.join(GRAPHS)}")
    url, files, usual_window, _ = GRAPHS[name]
    # Their makers publish no checksums.
    place = download(name, Source(url, {files[0]: None})) if folder is None else Path(folder)
    spellings = [x for file in files for x in (file, file.removesuffix(".gz"), f"{file}.gz")]
    found = [
        path for x in spellings for path in (place / x, *place.glob(f"*/{x}")) if path.exists()
    ]
    if not found:
        raise ValueError(f"{place} has no {' or '.join(files)}")
    return DynamicGraph.read(
        found[0],
        window=usual_window if window is None else window,
        drop_partial=drop_partial,
        keep_unused_ids=keep_unused_ids,
        undirected=undirected,
    )


def block_model(
    nodes: int = 300,
    windows: int = 30,
    communities: int = 5,
    *,
    degree: float = 2.0,
    mixing: float = 0.15,
    migrants: int = 3,
    seed: int = 0,
) -> tuple["DynamicGraph", Array]:
    """A random graph of communities that drift, and each node's community (nodes, windows).

    In each window `migrants` nodes move, and nodes start `degree` edges on average, the busier
    ones more. A share `mixing` of the edges go to any node, and the others stay in the community.
    An edge's value is mostly 1 within a community and −1 between two.
    """
    from tprod.graphs import DynamicGraph

    for name, count in {"nodes": nodes, "windows": windows, "communities": communities}.items():
        require_count(name, count)
    if not (degree > 0 and 0 <= mixing <= 1):
        raise ValueError(
            f"degree is {degree} and mixing is {mixing}; give a positive one, and a share"
        )
    rng = np.random.default_rng(seed)
    community, activity = rng.integers(communities, size=nodes), rng.lognormal(0, 0.7, nodes)
    events, memberships, count = [], [], max(1, round(degree * nodes))
    for window in range(windows):
        community[rng.integers(nodes, size=migrants)] = rng.integers(communities, size=migrants)
        # Each community is a stretch of the line on which nodes lie at lengths of their activity.
        order = np.argsort(community, kind="stable")
        ends, sizes = np.cumsum(activity[order]), np.bincount(community, activity, communities)
        source, anyone = order[np.searchsorted(ends, ends[-1] * rng.random((2, count)))]
        inside = (np.cumsum(sizes) - sizes)[community[source]] + sizes[
            community[source]
        ] * rng.random(count)
        target = np.where(
            rng.random(count) < mixing, anyone, order[np.searchsorted(ends[:-1], inside)]
        )
        is_kind = (community[source] == community[target]) ^ (rng.random(count) < 0.02)
        events.append(
            np.array([source, target, np.full(count, window), 2 * is_kind - 1])[:, source != target]
        )
        memberships.append(community.copy())
    graph = DynamicGraph.from_events(
        *np.hstack(events), window="distinct", keep_unused_ids=True, bipartite=False
    )
    return graph, np.array(memberships).T[graph.ids]
