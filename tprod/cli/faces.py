"""`tprod faces`."""

import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import tprod
from tprod.cli import destinations, options, signals
from tprod.cli.output import (
    by,
    counted,
    draw,
    print_facts,
    print_files,
    print_json,
    print_notes,
    print_table,
    progress,
)

if TYPE_CHECKING:
    from tprod.datasets import Photos
    from tprod.estimators import TensorFaces

app = options.group("Recognise people from photos that are cropped to the face.")

Folder = Annotated[
    Path,
    typer.Argument(metavar="FOLDER", help="A folder or archive with a subfolder for each person."),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that tprod faces fit wrote.")]
Queries = Annotated[
    list[Path], typer.Argument(metavar="PHOTOS", help="Photos, folders or archives.")
]
Components = Annotated[int, options.count("The number of basis images.")]
Illumination = Annotated[
    Literal["auto", "normalize", "none"],
    typer.Option(help="Whether to take out the lighting. auto decides from the training photos."),
]


@app.command()
def fit(
    folder: Folder,
    output: Annotated[Path, options.output("The model to write, as in people.tprod.")],
    components: Components = 15,
    illumination: Illumination = "auto",
    transform: options.Transform = "fft",
    randomized: options.Randomized = False,
    plot: Annotated[Path | None, options.file("Draw basis images and reconstructions.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Learn the people in a folder."""
    from tprod.io.loaded import abridge

    destinations.check([folder], models=[output], plot=plot)
    photos = _load(folder)
    with progress("Fitting"), signals.nothing_to_remove():
        model = _new_model(components, illumination, transform, randomized, seed, device)
        # The automatic threshold is found now, and used only if `identify` asks for it.
        model.set_params(threshold="auto").fit(photos.images, photos.people)
    model.set_params(threshold=None).save(output)
    if plot is not None:
        draw(plot, tprod.plots.basis_figure(model, photos.images))

    tried = {name or "none": score for name, score in model.leave_one_out_.items() if score >= 0}
    chosen, people = model.illumination_ or "none", len(model.classes_)
    if as_json:
        sizes = {"photos": len(photos.names), "people": people, "size": model.sample_shape_}
        results = {
            "components": model.pca_.n_components_,
            "illumination": chosen,
            "leave_one_out": tried,
        }
        print_json({"model": str(output), **sizes, **results, "notes": photos.notes})
        return
    scores = ", ".join(f"{score:.1%} with {name}" for name, score in tried.items())
    print_facts(
        {
            "Photos": f"{len(photos.names)} of {people} people, {by(model.sample_shape_)}",
            "People": abridge(model.classes_.tolist(), 8),
            "Components": model.pca_.n_components_,
            "Illumination": chosen,
            "Leave-one-out": scores or "needs two photos of someone",
            "Model": output,
            "Figure": plot,
        }
    )


@app.command()
def identify(
    model_file: Model,
    paths: Queries,
    top: Annotated[int, options.count("How many people to list for each photo.")] = 3,
    threshold: Annotated[
        str | None,
        typer.Option(metavar="D", help="Answer 'unknown' beyond this distance; or auto."),
    ] = None,
    plot: Annotated[
        Path | None, options.file("Draw the first photos beside their matches.")
    ] = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Say who is in each photo."""
    destinations.check([model_file, *paths], plot=plot)
    model, photos = _load_for(model_file, paths, device)
    if threshold is not None:
        model.threshold = options.number_or_word(threshold)  # type: ignore[assignment]
    if "unknown" in model.classes_.tolist():
        model.unknown_label = "(nobody known)"
    with progress("Matching"):
        matches = model.match(photos.images, top)
        verdicts = model.decide(matches).tolist()
        if plot is not None:
            names = [Path(name).name for name in photos.names]
            draw(plot, tprod.plots.matches_figure(model, photos.images, names, matches))

    nearest = [
        list(zip(*row, strict=True))
        for row in zip(matches.people.tolist(), matches.distances.tolist(), strict=True)
    ]
    rows = zip(photos.names, verdicts, nearest, strict=True)
    if as_json:
        results = [
            {
                "photo": name,
                "person": who,
                "matches": [{"person": x, "distance": d} for x, d in near],
            }
            for name, who, near in rows
        ]
        print_json({"results": results})
        return
    lines = [
        [name, str(who), ", ".join(f"{x} ({d:.4g})" for x, d in near)] for name, who, near in rows
    ]
    print_table([["Photo", "Person", "Nearest (distance)"], *lines])
    print_files({"Figure": plot})


@app.command()
def enroll(
    model_file: Model,
    paths: Queries,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Who is in the photos.")],
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Add a person's photos to a model, without refitting it."""
    if not (name := name.strip()):
        raise ValueError("--name is empty; say who is in the photos")
    model, photos = _load_for(model_file, paths, device)
    model.enroll(photos.images, name).save(model_file)
    if as_json:
        print_json({"person": name, "photos": len(photos.names), "people": len(model.classes_)})
    else:
        added = f"{len(photos.names)} of {name}"
        print_facts({"Added": added, "People": len(model.classes_), "Model": model_file})


@app.command()
def evaluate(
    folder: Folder,
    train: Annotated[
        int | None,
        options.count("Training photos a person. By default half of them, at most 15."),
    ] = None,
    trials: Annotated[int, options.count("The number of random splits.")] = 5,
    components: Components = 15,
    illumination: Illumination = "auto",
    transform: options.Transform = "fft",
    randomized: options.Randomized = False,
    plot: Annotated[Path | None, options.file("Draw the accuracies.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Measure accuracy on held-out photos, beside eigenfaces."""
    destinations.check([folder], plot=plot)
    photos = _load(folder)
    people = len(set(photos.people.tolist()))
    train = train or tprod.estimators.usual_train_count(photos.people)
    model = _new_model(components, illumination, transform, randomized, seed, device)
    with progress("Trial") as advance:
        accuracies, choices = tprod.estimators.compare_with_eigenfaces(
            model, photos.images, photos.people, train, trials, seed, advance
        )
    title = f"{people} people, {counted(train, 'training photo')} each, {counted(trials, 'trial')}"
    if plot is not None:
        draw(plot, tprod.plots.accuracy_figure(accuracies, title))

    normalized = choices.count("normalize")
    if as_json:
        setting = {
            "people": people,
            "train": train,
            "trials": trials,
            "normalized_trials": normalized,
        }
        print_json({**setting, "accuracies": accuracies, "notes": photos.notes})
        return
    print(f"{title}; illumination normalized in {normalized}, for eigenfaces too\n")
    lines = [
        [name, *(f"{f(x):.1%}" for f in (statistics.mean, min, max))]
        for name, x in accuracies.items()
    ]
    print_table([["Method", "Mean", "Lowest", "Highest"], *lines])
    print_files({"Figure": plot})


def _new_model(
    components: int, illumination: Any, transform: str, randomized: bool, seed: int, device: str
) -> "TensorFaces":
    return tprod.estimators.TensorFaces(
        components,
        illumination=None if illumination == "none" else illumination,
        tube_transform=options.transform_from(transform),
        solver="randomized" if randomized else "exact",
        random_state=seed,
        device=device,
    )


def _load(folder: Path) -> "Photos":
    with progress(f"Reading {folder}"):
        photos = tprod.datasets.load_faces(folder)
    print_notes(photos.notes)
    return photos


def _load_for(model_file: Path, paths: list[Path], device: str) -> tuple["TensorFaces", "Photos"]:
    model = tprod.estimators.TensorFaces.load(model_file, device)
    if len(model.sample_shape_) != 2:
        raise ValueError(
            f"{model_file} is for samples of {by(model.sample_shape_)}, not grey photos"
        )
    with progress("Reading"):
        photos = tprod.datasets.load_photos(paths, model.sample_shape_)
    print_notes(photos.notes)
    return model, photos
