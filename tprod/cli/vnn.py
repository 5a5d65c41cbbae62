"""`tprod vnn`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import tprod
from tprod.cli import destinations, options
from tprod.cli.output import (
    counted,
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

_SHOWN_ROWS, _SHOWN_FEATURES = 20, 5
_OWN_COLUMNS = ("line", "predicted")
_ON_READING = "--target --features --exclude --missing --as-is --sheet --transfer --model"
_ON_FITTING = "--target --features --exclude --task --readout --folds --transfer --output --plot"


def run(
    context: typer.Context,
    table: Annotated[
        Path | None,
        typer.Argument(
            metavar="TABLE",
            help="A CSV or Excel file with a row for each sample. Without one, a bundled table.",
        ),
    ] = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="What to predict.")] = None,
    features: Annotated[
        str,
        typer.Option(
            metavar="COLUMNS",
            help="Only these columns, as in 'lh_*,rh_*'. By default all numbers but ids.",
        ),
    ] = "",
    exclude: Annotated[str, typer.Option(metavar="COLUMNS", help="Columns to leave out.")] = "",
    missing: Annotated[
        list[float] | None,
        typer.Option(metavar="NUMBER", help="A number that stands for no value. Repeat for more."),
    ] = None,
    as_is: Annotated[
        str, typer.Option(metavar="COLUMNS", help="Columns in which every number is a real value.")
    ] = "",
    sheet: options.Sheet = None,
    task: Annotated[
        Literal["auto", "regression", "classification"],
        typer.Option(help="auto classifies a target of text, or of two values."),
    ] = "auto",
    readout: Annotated[
        Literal["nodes", "mean"],
        typer.Option(help="mean can move to other features, and fits less."),
    ] = "nodes",
    folds: Annotated[int, options.count("The parts of the cross-validation.", least=2)] = 5,
    transfer: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="TABLE", help="Report the transfer to and from a table of other features."
        ),
    ] = None,
    output: options.ModelOutput = None,
    model_file: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Predict TABLE's rows with a saved model."),
    ] = None,
    predictions: Annotated[
        Path | None,
        options.file("With --model, write a CSV row for each row."),
    ] = None,
    plot: Annotated[
        Path | None, options.file("Draw the scores, features, stability and transfer.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Fit or apply a covariance neural network to a table."""
    if table is None:
        options.refuse(context, _ON_READING, "needs a TABLE")
    if model_file is not None:
        options.refuse(context, _ON_FITTING, "is for fitting, and does not go with --model")
    elif predictions is not None:
        raise ValueError("--predictions goes with --model; save a model with --output first")
    elif table is not None and target is None:
        raise ValueError("name the column to predict with --target, or a saved model with --model")
    sources = [table, model_file, *(transfer or [])]
    destinations.check(sources, models=[output], table=predictions, plot=plot)
    options.require_torch()
    if table is not None and model_file is not None:
        return _predict(
            model_file, table, missing or [], _names(as_is), sheet, predictions, device, as_json
        )

    def load(path: Path, sheet: str | None) -> Any:
        assert target is not None
        lists = _names(features), _names(exclude)
        with progress(f"Reading {path}"):
            return tprod.datasets.load_table(
                path, target, *lists, missing=missing or [], as_is=_names(as_is), sheet=sheet
            )

    found = tprod.datasets.diabetes() if table is None else load(table, sheet)
    others = {path: load(path, None) for path in transfer or []}
    notes = [*found.notes, *(f"{name}: {note}" for name, x in others.items() for note in x.notes)]
    notes += ["ids repeat, so the rows of each stay in one fold"] * (found.groups is not None)
    print_notes(notes)
    estimators, X = tprod.estimators, found.X
    model, y = estimators.vnn_for(found.y, task)
    model.set_params(readout=readout, random_state=seed, device=device)
    report = None
    if table is not None and others:  # First, since it refuses tables that do not go together.
        with progress("Measuring transfer"):
            sets = _paired({table: found, **others}, task)
            report = estimators.transfer_report(model, sets, folds, seed)
    with progress("Cross-validating, fold") as advance:
        scores = estimators.compare_with_baselines(model, X, y, folds, seed, advance, found.groups)
    with progress("Measuring stability"):
        stability = estimators.stability_report(model, X, y, seed=seed)
        sizes = model.fit(X, y).importances(X)
    importances = {X.columns[i]: float(sizes[i]) for i in (-sizes).argsort()}
    if output is not None:
        model.missing_codes_, model.as_is_ = missing or [], _names(as_is)
        model.save(output)
    if plot is not None:
        draw(plot, tprod.plots.vnn_figure(scores, importances, stability, report))
    if as_json:
        facts = {"samples": len(X), "features": list(X.columns), "scores": scores, "notes": notes}
        return print_json(
            {
                **facts,
                "stability": stability._asdict(),
                "transfer": report,
                "importances": importances,
            }
        )
    _report(X.shape, scores, importances, stability, report)
    return print_files({"Model": output, "Figure": plot})


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _paired(tables: dict[Path, Any], task: str) -> dict[str, Any]:
    has_own_stem = len({path.stem for path in tables}) == len(tables)
    named = {path.stem if has_own_stem else str(path): table for path, table in tables.items()}
    sets, column = tprod.estimators.pair_by_id(named, task)
    if column is None:
        print_notes(["the tables share no id, so samples are paired by their lines"])
    return sets


def _report(
    shape: tuple[int, int], scores: Any, importances: Any, stability: Any, transfer: Any
) -> None:
    half = len(stability.sizes) // 2 + 1
    moves = ", ".join(
        f"{name} by {changes[half]:.3g}" for name, changes in stability.changes.items()
    )
    print_facts(
        {
            "Table": f"{shape[0]:,} samples of {counted(shape[1], 'feature')}",
            "Counting most": ", ".join(list(importances)[:_SHOWN_FEATURES]),
            "Stability": f"C from half of the samples moves {moves} (RMS)",
        }
    )
    print()
    rows = [[name, *(f"{value:.4g}" for value in own.values())] for name, own in scores.items()]
    print_table([["Cross-validated", *scores["VNN"]], *rows])
    if transfer:
        metric = next(iter(scores["VNN"]))
        print(
            f"\n{metric} of the mean readout, fitted on each row's table and moved to each column's"
        )
        rows = [
            [name, *(f"{x[metric]:.4g}" for x in row.values())] for name, row in transfer.items()
        ]
        print_table([["", *transfer], *rows])


def _predict(
    model_file: Path,
    table: Path,
    missing: list[float],
    as_is: list[str],
    sheet: str | None,
    predictions: Path | None,
    device: str,
    as_json: bool,
) -> None:
    import numpy as np

    from tprod.io.tables.writing import write_csv

    model = tprod.load(model_file, device)
    if not isinstance(model, tprod.estimators.VNNRegressor | tprod.estimators.VNNClassifier):
        raise ValueError(
            f"cannot read {model_file}: its model is {type(model).__name__}, not a VNN"
        )
    if not hasattr(model, "feature_names_in_"):
        raise ValueError(f"{model_file} was fitted without column names, so it cannot match any")
    names, codes = model.feature_names_in_.tolist(), [*missing, *model.missing_codes_]
    X, _, ids, notes = tprod.datasets.load_rows(
        table,
        names,
        missing=codes,
        as_is=[*as_is, *model.as_is_],
        sheet=sheet,
        usual=(model.mean_, model.scale_),
    )
    predicted = tprod.estimators.predict_complete_rows(model, X)
    gaps = len(X) - predicted.count()
    print_notes(notes + [f"{gaps} rows have missing values, and get no prediction"] * bool(gaps))
    columns = {
        "line": X.index.to_numpy(),
        **{f"{x} (id)" if x in _OWN_COLUMNS else x: own.to_numpy() for x, own in ids.items()},
        "predicted": np.array(predicted.tolist(), object),
    }
    if predictions is not None:
        write_csv(predictions, columns)
    if as_json:
        print_json({"results": records(columns)})
    else:
        print_columns(columns, _SHOWN_ROWS)
        print_files({"Predictions": predictions})
