"""`tprod graph`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import tprod
from tprod.cli import destinations, options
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

app = options.group("Learn from a timestamped list of edges.")

_NAMES = {"m1": "banded", "m2": "banded-harmonic"}
_ON_READING = (
    "--window --source --target --time --value --date-format --sheet --undirected --bipartite "
    "--match-ids"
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
    typer.Option(help="paper trains the published TM-GCN, and drops the last, partial window."),
]
Model = Annotated[
    Literal["pairwise", "tmgcn", "gcn", "evolvegcn", "wdgcn"] | None,
    typer.Option(help="The network, in place of the preset's."),
]
Transform = Annotated[
    str | None, typer.Option(metavar="NAME", help="The M of tmgcn: m1, the default, or m2.")
]
DateFormat = Annotated[
    str | None,
    typer.Option(
        metavar="FORMAT", help="How dates are spelt, as in %d/%m/%Y, or number if they are none."
    ),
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
@app.command("classify", help="Predict the edges' labels: their signs, or their classes.")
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
    undirected: Undirected = False,
    top: Annotated[int, options.count("How many new links to list; for link only.", least=0)] = 5,
    output: options.ModelOutput = None,
    predictions: Annotated[Path | None, options.file("Write a CSV row for each test pair.")] = None,
    plot: Annotated[Path | None, options.file("Draw the learning curves.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    from tprod.io.tables.writing import write_csv

    is_link = context.info_name == "link"
    if not is_link:
        options.refuse(context, "--top", "is for tprod graph link")
    if file is None:
        options.refuse(context, _ON_READING, "needs a FILE")
    destinations.check([file], models=[output], table=predictions, plot=plot)
    options.require_torch()
    task: Any = tprod.graphs.predict_links if is_link else tprod.graphs.classify_edges
    sizes = None if split is None else options.whole_numbers("--split", split)
    name = model or ("tmgcn" if preset == "paper" or transform else "pairwise")
    if transform is not None and name != "tmgcn":
        raise ValueError(f"--transform is for the model tmgcn, not {name}")
    transform = _NAMES.get((transform or "m1").lower(), transform)
    reading = {"window": window, "undirected": undirected, "drop_partial": preset == "paper"}
    graph = _read(
        file, [source, target, time, value], date_format, sheet, bipartite, match_ids, reading
    )

    with progress("Training, epoch") as advance:
        settings = {"transform": transform, "epochs": epochs, "seed": seed, "device": device}
        result = task(graph, name, sizes, progress=advance, **settings)
    notes = [*graph.notes, *result.notes]
    if result.split.leftover:
        notes.append(
            f"{len(result.split.leftover)} windows after the split are left over, and not scored"
        )
    print_notes(notes)
    if output is not None:
        result.model.save(output)
    if predictions is not None:
        write_csv(predictions, result.predictions())
    if plot is not None:
        score = "MAP" if is_link else "accuracy" if result.rare_class is None else "F1"
        draw(plot, tprod.plots.learning_figure({name: result.model.history}, score))
    links = tprod.graphs.likeliest_links(result.model, top) if is_link and top else {}
    _report(graph, result, links, notes, as_json)
    if not as_json:
        print_files({"Model": output, "Predictions": predictions, "Figure": plot})


@app.command()
def predict(
    context: typer.Context,
    model_file: Annotated[
        Path, typer.Argument(metavar="MODEL", help="What link or classify saved.")
    ],
    file: File = None,
    top: Annotated[int, options.count("How many links to list, or labels to print.")] = 10,
    window: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="The window, in place of the model's own.")
    ] = None,
    source: Source = None,
    target: Target = None,
    time: Time = None,
    value: Value = None,
    date_format: DateFormat = None,
    sheet: options.Sheet = None,
    bipartite: Bipartite = None,
    match_ids: MatchIds = None,
    predictions: Annotated[Path | None, options.file("Write the results to a CSV file.")] = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """List new links, or label edges, with a saved model.

    Links are for the window after the file's last. Labels are for its unlabelled edges.
    """
    from tprod.io.tables.writing import write_csv

    if file is None:
        options.refuse(context, _ON_READING, "needs a FILE")
    destinations.check([model_file, file], table=predictions)
    options.require_torch()
    reading = tprod.graphs.GraphModel.reading_options(model_file)
    reading["window"] = window or reading["window"]
    graph = _read(
        file, [source, target, time, value], date_format, sheet, bipartite, match_ids, reading
    )
    print_notes(graph.notes)
    with progress("Scoring"):
        model = tprod.graphs.GraphModel.load(model_file, graph, device)
        is_link = model.design.task == "links"
        columns = (
            tprod.graphs.likeliest_links(model, top) if is_link else tprod.graphs.label_edges(model)
        )
    if predictions is not None:
        write_csv(predictions, columns)
    if as_json:
        print_json({"results": records(columns)})
    else:
        print_columns(columns, top)
        print_files({"Predictions": predictions})


def _read(
    file: Path | None,
    columns: Sequence[str | None],
    date_format: str | None,
    sheet: str | None,
    bipartite: bool | None,
    match_ids: Literal["exact", "loose"] | None,
    reading: Mapping[str, Any],
) -> "DynamicGraph":
    if file is None:
        if reading["undirected"] or reading["window"] not in (None, "distinct"):
            raise ValueError("this model was trained on a file's edges; name a FILE")
        print_notes(["no FILE is given, so this is a generated graph of drifting communities"])
        return tprod.datasets.block_model()[0]
    with progress(f"Reading {file}"):
        read = tprod.graphs.DynamicGraph.read
        return read(
            file,
            *columns,
            date_format=date_format,
            sheet=sheet,
            bipartite=bipartite,
            match_ids=match_ids,
            **reading,
        )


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
        print("\nThe likeliest new links in the next window")
        print_columns(links)


def _headline(scores: Mapping[str, Any]) -> Mapping[str, float]:
    if "hard" not in scores:
        return scores
    hard = {f"hard {name}": scores["hard"][name] for name in ("MAP", "MRR", "Hits@1", "Hits@10")}
    return {"paper MAP": scores["paper"]["MAP"], **hard}
