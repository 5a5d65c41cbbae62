"""`tprod graph`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import tprod
from tprod.cli import options
from tprod.cli.output import print_columns, print_json, print_notes, print_table, progress, records

if TYPE_CHECKING:
    from tprod.graphs import ClassResult, DynamicGraph, LinkResult

app = typer.Typer(help="Learn from a timestamped list of edges.", rich_markup_mode=None)

_NAMES = {"m1": "banded", "m2": "banded-harmonic"}

File = Annotated[
    Path | None,
    typer.Argument(
        metavar="[FILE]",
        help="Edges in a CSV, SNAP, KONECT or Excel file. Without one, a generated graph.",
    ),
]
Window = Annotated[
    str | None,
    typer.Option(
        help="Such as 14d, a number in the times' unit, or distinct for one for each time."
    ),
]
Split = Annotated[
    str | None,
    typer.Option(help="Training, validation and test windows from the first, as in 95,20,20."),
]
Preset = Annotated[
    Literal["default", "paper"],
    typer.Option(help="paper trains the published TM-GCN, and drops the last, partial window."),
]
Model = Annotated[
    Literal["pairwise", "tmgcn", "gcn", "evolvegcn", "wdgcn"] | None,
    typer.Option(help="In place of the preset's."),
]
Transform = Annotated[str | None, typer.Option(help="The M of tmgcn: m1, the default, or m2.")]
Epochs = Annotated[int | None, typer.Option(min=1)]
Column = Annotated[str | None, typer.Option(help="This column's name, or its number from 1.")]
DateFormat = Annotated[str | None, typer.Option(help="How dates are spelt, as in %d/%m/%Y.")]
Undirected = Annotated[bool, typer.Option("--undirected", help="Count edges in both directions.")]
Predictions = Annotated[Path | None, typer.Option(metavar="FILE", help="Write them to a CSV.")]


@app.command("link", help="Forecast each window's edges, and list the likeliest new links.")
@app.command("classify", help="Predict the edges' labels: their signs, or their classes.")
def learn(
    context: typer.Context,
    file: File = None,
    window: Window = None,
    split: Split = None,
    preset: Preset = "default",
    model: Model = None,
    transform: Transform = None,
    epochs: Epochs = None,
    source: Column = None,
    target: Column = None,
    time: Column = None,
    value: Column = None,
    date_format: DateFormat = None,
    sheet: options.Sheet = None,
    undirected: Undirected = False,
    top: Annotated[int, typer.Option(min=0, help="How many new links link lists.")] = 5,
    output: options.ModelOutput = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a CSV row for each test pair.")
    ] = None,
    plot: Annotated[Path | None, options.plot_of("the learning curves")] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    from tprod.io.sheets import write_csv

    options.check_files([file], [output, predictions], plot)
    sizes = None if split is None else options.whole_numbers("--split", split)
    name = model or ("tmgcn" if preset == "paper" or transform else "pairwise")
    if transform is not None and name != "tmgcn":
        raise ValueError(f"--transform is for the model tmgcn, not {name}")
    transform = _NAMES.get((transform or "m1").lower(), transform)
    reading = {"window": window, "undirected": undirected, "drop_partial": preset == "paper"}
    graph = _read(file, [source, target, time, value], date_format, sheet, reading)

    is_link = context.info_name == "link"
    task: Any = tprod.graphs.predict_links if is_link else tprod.graphs.classify_edges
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
        figure = tprod.plots.learning_figure(
            {name: result.model.history}, "MAP" if is_link else "score"
        )
        tprod.plots.save_figure(figure, plot)
    links = tprod.graphs.likeliest_links(result.model, top) if is_link and top else {}
    _report(graph, result, links, notes, as_json)


@app.command()
def predict(
    model_file: Annotated[
        Path, typer.Argument(metavar="MODEL", help="What link or classify saved.")
    ],
    file: File = None,
    top: Annotated[
        int, typer.Option(min=1, help="How many links to list, or labels to print.")
    ] = 10,
    window: Annotated[str | None, typer.Option(help="In place of the model's own.")] = None,
    source: Column = None,
    target: Column = None,
    time: Column = None,
    value: Column = None,
    date_format: DateFormat = None,
    sheet: options.Sheet = None,
    predictions: Predictions = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """List new links for the window after the file's last, or label its unlabelled edges."""
    from tprod.io.sheets import write_csv

    options.check_files([model_file, file], [predictions])
    reading = tprod.graphs.GraphModel.reading_options(model_file)
    reading["window"] = window or reading["window"]
    graph = _read(file, [source, target, time, value], date_format, sheet, reading)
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


def _read(
    file: Path | None,
    columns: Sequence[str | None],
    date_format: str | None,
    sheet: str | None,
    reading: Mapping[str, Any],
) -> "DynamicGraph":
    if file is None:
        if any((*columns, date_format, sheet, reading["undirected"])) or reading["window"] not in (
            None,
            "distinct",
        ):
            raise ValueError("the options on reading need a FILE")
        print_notes(["no FILE is given, so this is a generated graph of drifting communities"])
        return tprod.datasets.block_model()[0]
    with progress(f"Reading {file}"):
        read = tprod.graphs.DynamicGraph.read
        return read(file, *columns, date_format=date_format, sheet=sheet, **reading)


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
    print_table(
        [
            ["Graph", "{nodes:,} nodes, {edges:,} edges, {windows:,} windows".format(**sizes)],
            ["Window", "one for each time" if graph.window == "distinct" else graph.window],
            ["Split", "{train} to train, {validation} to validate, {test} to test".format(**split)],
            *([["F1", f"of the rare class, {rare}"]] if rare is not None else []),
        ]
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
