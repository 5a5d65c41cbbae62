"""`tprod pca`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import tprod
from tprod.cli import destinations, options
from tprod.cli.output import (
    counted,
    draw,
    print_facts,
    print_files,
    print_json,
    print_notes,
    print_table,
    progress,
)

_USUAL_COMPONENTS, _NAMED_FEATURES = 5, 3


def _column(what: str) -> Any:
    return typer.Option(metavar="COLUMN", help=what)


def run(
    source: Annotated[
        Path,
        typer.Argument(metavar="TABLE", help="CSV, TSV or Excel, with a row for each visit."),
    ],
    subject: Annotated[str, _column("Whose each row is.")],
    time: Annotated[str, _column("When it is from: a number, a date or the name of a visit.")],
    group: Annotated[str | None, _column("What to colour the subjects by.")] = None,
    components: Annotated[
        int | None, options.count(f"How many to find. By default {_USUAL_COMPONENTS}.")
    ] = None,
    features: Annotated[
        list[str] | None, _column("A feature, with * as a wildcard. It may be repeated.")
    ] = None,
    exclude: Annotated[list[str] | None, _column("The same, for what is no feature.")] = None,
    times: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The visits to keep, in order.")
    ] = None,
    log: Annotated[bool, typer.Option("--log", help="Take logarithms, as for abundances.")] = False,
    baseline: Annotated[
        int | None, options.count("Take each subject's change from their first N visits.")
    ] = None,
    standardize: Annotated[
        bool, typer.Option("--standardize", help="Give all features the same variance.")
    ] = False,
    transform: Annotated[
        str, typer.Option(metavar="NAME", help="dct, haar, identity or hosvd.")
    ] = "dct",
    output: Annotated[Path | None, options.output("Write each subject's scores as CSV.")] = None,
    loadings: Annotated[Path | None, options.file("Write each feature's loadings as CSV.")] = None,
    courses: Annotated[Path | None, options.file("Write each time's weights as CSV.")] = None,
    plot: Annotated[Path | None, options.file("Draw the scores, courses and loadings.")] = None,
    repeats: Annotated[
        Literal["refuse", "mean"], typer.Option(help="For several rows of one subject and time.")
    ] = "refuse",
    missing: options.Missing = None,
    date_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="The spelling of dates, as in %d/%m/%Y.")
    ] = None,
    sheet: options.Sheet = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Find how the subjects of a longitudinal study differ."""
    files = {"Scores": output, "Loadings": loadings, "Courses": courses}
    _check_outputs(source, [*files.values()], plot)
    with progress(f"Reading {source}"):
        study = tprod.datasets.load_study(
            source,
            subject,
            time,
            features or (),
            [*(exclude or ()), *([group] if group else ())],
            times=times.split(",") if times else (),
            repeats=repeats,
            missing=missing or (),
            date_format=date_format,
            sheet=sheet,
        )
    print_notes(study.notes)
    groups = None if group is None else study.label(group)
    study = study.logged() if log else study
    study = study.from_baseline(baseline) if baseline else study
    study = study.standardized() if standardize else study
    subjects, count, visits = study.X.shape
    if subjects < 2:
        raise ValueError(f"{source} has one subject, and there is no one to compare with")
    pca = tprod.estimators.TensorPCA(
        components or min(_USUAL_COMPONENTS, min(subjects - 1, count) * visits),
        ranking="faces",
        missing="entries",
        tube_transform=transform,
        device=device,
    )
    with progress("Decomposing"):
        found = pca.fit(study.X).tables(study)

    from tprod.io.tables.writing import write_csv

    labels = study.labels.rename(columns={name: f"{name} (label)" for name in found.scores})
    scores = labels.join(found.scores)
    for path, table in zip(files.values(), (scores, found.loadings, found.courses), strict=True):
        if path is not None:
            cells = {name: x.to_numpy(object, na_value="") for name, x in table.items()}
            write_csv(path, {table.index.name: _spelt(table.index), **cells})
    if plot is not None:
        draw(plot, tprod.plots.study_figure(found, groups))

    leading = {
        name: list(column.abs().nlargest(_NAMED_FEATURES).index)
        for name, column in found.loadings.items()
    }
    if as_json:
        about = {"subjects": subjects, "features": count, "times": _spelt(study.times)}
        by_subject = dict(
            zip(_spelt(study.subjects), found.scores.to_numpy().tolist(), strict=True)
        )
        results = {"explained": found.explained.to_dict(), "largest_loadings": leading}
        gaps = {"missed_visits": study.missed_visits, "notes": study.notes}
        print_json({**about, **gaps, **results, "scores": by_subject})
        return
    sizes = (counted(subjects, "subject"), counted(count, "feature"), counted(visits, "time"))
    print_facts(
        {"Input": source, "Tensor": " × ".join(sizes), "Missed visits": study.missed_visits}
    )
    print()
    rows = [[name, f"{found.explained[name]:.1%}", ", ".join(x)] for name, x in leading.items()]
    print_table([["Component", "Variance", "Largest loadings"], *rows])
    print_files({**files, "Figure": plot})


def _check_outputs(source: Path, tables: list[Path | None], plot: Path | None) -> None:
    from tprod.io.outputs import check_outputs

    check_outputs([path for path in (*tables, plot) if path], [source])
    for path in tables:
        destinations.check([source], table=path, plot=plot)


def _spelt(index: Any) -> list[Any]:
    return (index.astype(str) if index.dtype.kind == "M" else index).tolist()
