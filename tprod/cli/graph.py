"""`tprod graph`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import tprod
from tprod.cli import destinations, options
from tprod.cli.graph_forecast import forecast
from tprod.cli.output import (
    draw,
    print_columns,
    print_facts,
    print_files,
    print_json,
    print_notes,
    print_table,
    progress,
    records,
)

if TYPE_CHECKING:
    from tprod.graphs import ClassResult, DynamicGraph, LinkResult

app = options.group("Learn from timestamped edges, or from series on a graph.")
app.command()(forecast)

_NAMES = {"m1": "banded", "m2": "banded-harmonic"}
_ON_EDGES = (
    "--window --source --target --time --value --undirected --bipartite --match-ids --features"
)

File = Annotated[
    Path | None,
    typer.Argument(
        metavar="FILE",
        help="Edges in a CSV, SNAP, KONECT or Excel file. Without one, a generated graph.",
    ),
]
Window = Annotated[
    str | None,
    typer.Option(
        metavar="LENGTH",
        help="Such as 14d, a number in the times' unit, or distinct for one for each time.",
    ),
]
Split = Annotated[
    str | None,
    typer.Option(
        metavar="N,N,N",
        help="Training, validation and test windows from the first, as in 95,20,20.",
    ),
]
Preset = Annotated[
    Literal["default", "paper"],
    typer.Option(
        help="paper trains the published TM-GCN, drops the last, partial window, and makes "
        "nodes of unused integer ids."
    ),
]
Model = Annotated[
    Literal["pairwise", "tmgcn", "gcn", "evolvegcn", "wdgcn"] | None,
    typer.Option(help="The network, in place of the preset's."),
]
Transform = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="m1 or m2 for tmgcn; else fixed, harmonic or identity."),
]
DateFormat = Annotated[
    str | None,
    typer.Option(
        metavar="FORMAT", help="How dates are spelt, as in %d/%m/%Y, or number if they are none."
    ),
]
Features = Annotated[
    Path | None, options.file("A table of node ids and their numbers or categories.")
]
Undirected = Annotated[bool, typer.Option("--undirected", help="Count edges in both directions.")]
Bipartite = Annotated[
    bool | None,
    typer.Option(
        "--bipartite/--no-bipartite", help="Whether source 1 and target 1 are different nodes."
    ),
]
MatchIds = Annotated[
    Literal["exact", "loose"] | None,
    typer.Option(help="loose makes ids such as Ann and ann one node, and exact two."),
]


def _column(what: str) -> Any:
    return typer.Option(metavar="COLUMN", help=f"The column of {what}: its name, or number from 1.")


Source = Annotated[str | None, _column("sources")]
Target = Annotated[str | None, _column("targets")]
Time = Annotated[str | None, _column("times")]
Value = Annotated[str | None, _column("weights or labels")]


@app.command("link", help="Forecast edges, and list the likeliest new links.")
@app.command("classify", help="Predict the edges' signs or classes, or the nodes' labels.")
def learn(
    context: typer.Context,
    file: File = None,
    window: Window = None,
    split: Split = None,
    preset: Preset = "default",
    model: Model = None,
    transform: Transform = None,
    epochs: options.Epochs = None,
    source: Source = None,
    target: Target = None,
    time: Time = None,
    value: Value = None,
    date_format: DateFormat = None,
    sheet: options.Sheet = None,
    bipartite: Bipartite = None,
    match_ids: MatchIds = None,
    features: Features = None,
    undirected: Undirected = False,
    top: Annotated[int, options.count("How many new links to list; for link only.", least=0)] = 5,
    boosting: Annotated[
        bool, typer.Option("--boosting", help="Also score gradient boosting; for link only.")
    ] = False,
    labels: Annotated[
        Path | None, options.file("Classify nodes, by this table of ids and labels.")
    ] = None,
    output: options.ModelOutput = None,
    predictions: Annotated[Path | None, options.file("Write a CSV row for each test pair.")] = None,
    plot: Annotated[Path | None, options.file("Draw the learning curves.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    from tprod.io.tables.writing import write_csv

    is_link = context.info_name == "link"
    others = ("--labels", "classify") if is_link else ("--top --boosting", "link")
    options.refuse(context, others[0], f"is for tprod graph {others[1]}")
    destinations.check([file, features, labels], models=[output], table=predictions, plot=plot)
    options.require_torch()
    is_paper, transform = preset == "paper", transform and _NAMES.get(transform.lower(), transform)
    name = model or ("tmgcn" if is_paper or transform in _NAMES.values() else "pairwise")
    graph = _read(context, window=window, undirected=undirected, is_paper=is_paper)

    task: Any = partial(tprod.graphs.predict_links, graph, boosting=boosting)
    if labels is not None:
        task = partial(tprod.graphs.classify_nodes, graph, tprod.graphs.read_node_labels(labels))
    elif not is_link:
        task = partial(tprod.graphs.classify_edges, graph)
    sizes = None if split is None else options.whole_numbers("--split", split)
    with progress("Training, epoch") as advance:
        settings = {"transform": transform, "epochs": epochs, "seed": seed, "device": device}
        result = task(name, sizes, progress=advance, **settings)
    notes = [*graph.notes, *result.notes]
    print_notes(notes)
    if output is not None:
        result.model.save(output)
    if predictions is not None:
        write_csv(predictions, result.predictions())
    if plot is not None:
        score = "precision" if is_link else "accuracy" if result.rare_class is None else "F1"
        draw(plot, tprod.plots.learning_figure({name: result.model.history_}, score))
    links = result.model.predict(count=top) if is_link and top else {}
    _report(graph, result, links, notes, as_json)
    if not as_json:
        print_files({"Model": output, "Predictions": predictions, "Figure": plot})


@app.command()
def predict(
    context: typer.Context,
    model_file: Annotated[
        Path, typer.Argument(metavar="MODEL", help="What link, classify or forecast saved.")
    ],
    file: File = None,
    top: Annotated[int, options.count("How many links to list, or labels to print.")] = 10,
    node: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="List this node's likeliest targets. It may be repeated."),
    ] = None,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="List pairs that have been edges too.")
    ] = False,
    source: Source = None,
    target: Target = None,
    time: Time = None,
    value: Value = None,
    date_format: DateFormat = None,
    sheet: options.Sheet = None,
    bipartite: Bipartite = None,
    match_ids: MatchIds = None,
    features: Features = None,
    predictions: Annotated[Path | None, options.file("Write the results to a CSV file.")] = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Use a saved model on a file of edges, or of series.

    Links are for one window's length after the last event. Labels are for the unlabelled edges, or
    for all nodes in the last window. Forecasts are for the steps after the series.
    """
    from tprod.io.tables.writing import write_csv

    destinations.check([model_file, file, features], table=predictions)
    options.require_torch()
    model, graphs = tprod.load(model_file, device), tprod.graphs
    if not isinstance(model, graphs.LinkPredictor):
        options.refuse(context, "--node --repeats", "is for a model of links")
    if isinstance(model, graphs.NodeForecaster):
        options.refuse(context, _ON_EDGES, "is for a file of edges, and this model takes series")
        if file is None:
            raise ValueError("this model forecasts series; name their FILE")
        found = graphs.read_series(file, date_format=date_format, sheet=sheet)
        print_notes(found.notes)
        columns = graphs.forecast_next(model, found.series)
    elif isinstance(model, graphs.GraphModel):
        reading = model.reading_
        graph = _read(context, reading["window"], reading["undirected"], is_paper=False)
        print_notes(graph.notes)
        with progress("Scoring"):
            if isinstance(model, graphs.LinkPredictor):
                columns = model.predict(graph, source=node or None, count=top, repeats=repeats)
            elif isinstance(model, graphs.NodeClassifier):
                columns = {"node": graph.ids, "predicted": model.predict(graph)}
            else:
                columns = graphs.label_edges(model, graph)
    else:
        raise ValueError(f"{model_file} holds a {type(model).__name__}, not a model of graphs")
    if predictions is not None:
        write_csv(predictions, columns)
    if as_json:
        print_json({"results": records(columns)})
    else:
        print_columns(columns, top * max(1, len(node or ())))
        print_files({"Predictions": predictions})


def _read(
    context: typer.Context, window: str | None, undirected: bool, is_paper: bool
) -> "DynamicGraph":
    """The graph that the command's FILE and its options on reading describe."""
    given = context.params
    if given["file"] is None:
        options.refuse(context, f"{_ON_EDGES} --date-format --sheet --labels", "needs a FILE")
        if undirected or window not in (None, "distinct"):
            raise ValueError("this model was trained on a file's edges; name a FILE")
        print_notes(["no FILE is given, so this is a generated graph of drifting communities"])
        return tprod.datasets.block_model()[0]
    with progress(f"Reading {given['file']}"):
        graph = tprod.graphs.DynamicGraph.read(
            *(given[name] for name in ("file", "source", "target", "time", "value")),
            **{name: given[name] for name in ("date_format", "sheet", "bipartite", "match_ids")},
            window=window,
            undirected=undirected,
            drop_partial=is_paper,
            keep_unused_ids=is_paper,
        )
        if given["features"] is None:
            return graph
        return graph.with_features(tprod.graphs.read_node_table(given["features"]))


def _report(
    graph: "DynamicGraph",
    result: "LinkResult | ClassResult",
    links: Mapping[str, Any],
    notes: list[str],
    as_json: bool,
) -> None:
    sizes = {"nodes": graph.nodes, "edges": len(graph.edges.window), "windows": graph.windows}
    split = {part: len(windows) for part, windows in result.split._asdict().items()}
    rare = getattr(result, "rare_class", None)
    if as_json:
        facts = {**sizes, "window": graph.window, "split": split, "scores": result.scores}
        print_json({**facts, "rare_class": rare, "new_links": records(links), "notes": notes})
        return
    print_facts(
        {
            "Graph": "{nodes:,} nodes, {edges:,} edges, {windows:,} windows".format(**sizes),
            "Window": "one for each time" if graph.window == "distinct" else graph.window,
            "Split": "{train} to train, {validation} to validate, {test} to test".format(**split),
            "F1": None if rare is None else f"of the rare class, {rare}",
        }
    )
    rows = {name: _headline(scores) for name, scores in result.scores.items()}
    header = ["On the test windows", *next(iter(rows.values()))]
    print()
    print_table(
        [header, *([name, *(f"{x:.3f}" for x in row.values())] for name, row in rows.items())]
    )
    if links:
        print("\nThe likeliest new links within one more window")
        print_columns(links)


def _headline(scores: Mapping[str, Any]) -> Mapping[str, float]:
    if "hard" not in scores:
        return scores
    hard = {f"hard {name}": scores["hard"][name] for name in ("MAP", "MRR", "Hits@1", "Hits@10")}
    return {"paper MAP": scores["paper"]["MAP"], **hard}
