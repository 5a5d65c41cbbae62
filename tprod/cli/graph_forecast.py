"""`tprod graph forecast`."""

from pathlib import Path
from typing import Annotated

import typer

import tprod
from tprod.cli import destinations, options
from tprod.cli.output import (
    draw,
    print_facts,
    print_files,
    print_json,
    print_notes,
    print_table,
    progress,
)


def forecast(
    series: Annotated[
        Path, typer.Argument(help="A table with a row for each step and a column for each node.")
    ],
    graph: Annotated[
        Path, typer.Argument(help="A square matrix of weights, or rows of source, target, weight.")
    ],
    history: Annotated[int, options.count("How many steps a forecast starts from.")] = 12,
    horizon: Annotated[int, options.count("How many steps it reaches ahead.")] = 3,
    test_share: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of the steps, at the end, that test.")
    ] = 0.2,
    epochs: options.Epochs = None,
    date_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="How the first column's dates are spelt.")
    ] = None,
    sheet: options.Sheet = None,
    output: options.ModelOutput = None,
    predictions: Annotated[
        Path | None, options.file("Write the forecast of the steps after the series.")
    ] = None,
    plot: Annotated[Path | None, options.file("Draw the forecasts beside the baselines'.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Forecast series on the nodes of a fixed graph."""
    from tprod.io.tables.writing import write_csv

    destinations.check([series, graph], models=[output], table=predictions, plot=plot)
    options.require_torch()
    found = tprod.graphs.read_series(series, graph, date_format=date_format, sheet=sheet)
    print_notes(found.notes)
    model = tprod.graphs.NodeForecaster(
        history, horizon, max_epochs=epochs, random_state=seed, device=device
    )
    with progress("Training, epoch") as advance:
        result = tprod.graphs.forecast_nodes(
            found.series, found.adjacency, model, test_share=test_share, progress=advance
        )
    if output is not None:
        model.save(output)
    if predictions is not None:
        write_csv(predictions, tprod.graphs.forecast_next(model, found.series))
    if plot is not None:
        draw(plot, tprod.plots.forecast_figure(result))

    steps, nodes = found.series.shape
    if as_json:
        print_json({"steps": steps, "nodes": nodes, "scores": result.scores, "notes": found.notes})
        return
    print_facts(
        {
            "Series": f"{nodes:,} nodes, {steps:,} steps",
            "Forecasts": f"{horizon} steps from {history}, at {len(result.truth):,} test times",
        }
    )
    rows = [[name, *(f"{x:.4g}" for x in own.values())] for name, own in result.scores.items()]
    print()
    print_table([["On the test steps", "RMSE", "MAE"], *rows])
    print_files({"Model": output, "Predictions": predictions, "Figure": plot})
