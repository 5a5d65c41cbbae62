"""`tprod train` and `tprod classify`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import tprod
from tprod.cli import destinations, options
from tprod.cli.output import (
    by,
    draw,
    print_facts,
    print_files,
    print_json,
    print_notes,
    print_table,
    progress,
)

if TYPE_CHECKING:
    from tprod.datasets import ImageSet

_MOST_MATRIX_WEIGHTS = 2**28


def train(
    context: typer.Context,
    images: Annotated[
        str,
        typer.Argument(
            metavar="IMAGES",
            help="digits, mnist, fashion-mnist, cifar10, or a folder or archive with a subfolder "
            "for each class.",
        ),
    ] = "digits",
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Read the named set here, not by download.")
    ] = None,
    preset: Annotated[
        Literal["default", "long", "lecture"],
        typer.Option(help="long is more accurate, and lecture has the published settings."),
    ] = "default",
    epochs: options.Epochs = None,
    depth: Annotated[int | None, options.count("The number of layers.")] = None,
    block: Annotated[
        Literal["leapfrog", "residual", "antisymmetric", "plain"] | None,
        typer.Option(help="How each layer builds on the one before."),
    ] = None,
    head: Annotated[
        Literal["dense", "tubal"] | None, typer.Option(help="The layer that scores the classes.")
    ] = None,
    transform: Annotated[
        str | None, typer.Option(metavar="NAME", help="dct, fft, haar, identity or banded.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="In place of the preset's.")
    ] = None,
    batch_size: Annotated[int | None, options.count("The images of each step.")] = None,
    size: Annotated[
        int,
        typer.Option(
            min=2, max=256, metavar="N", help="Shrink a folder's images to this many pixels a side."
        ),
    ] = 32,
    compare: Annotated[
        bool, typer.Option("--compare", help="Train the matrix network too, by the same recipe.")
    ] = False,
    output: options.ModelOutput = None,
    predictions: Annotated[
        Path | None, options.file("Write a CSV row for each test image.")
    ] = None,
    checkpoint: Annotated[
        Path | None, options.file("Keep the progress here, and go on from it if it exists.")
    ] = None,
    plot: Annotated[Path | None, options.file("Draw the learning curves.")] = None,
    seed: options.Seed = 0,
    # Checked below, once each of torchrun's processes knows its own card.
    device: Annotated[str, typer.Option(metavar="NAME", help=options.DEVICE_HELP)] = "cpu",
    as_json: options.Json = False,
) -> None:
    """Train a tensor neural network to classify images."""
    from tprod.arrays.devices import torch_device
    from tprod.datasets.labelled import known_name
    from tprod.io.tables.writing import write_csv
    from tprod.nn.training import processes

    name = known_name(images)
    source = data if name else Path(images)
    if name:
        options.refuse(context, "--size", f"is for a folder's images; {name} keeps its own size")
    second = None
    if checkpoint and compare:
        second = checkpoint.parent / f"{checkpoint.stem}-matrix{checkpoint.suffix}"
    destinations.check([source], models=[output, checkpoint, second], table=predictions, plot=plot)
    device = str(torch_device(context.with_resource(processes.joined(device))))
    is_first = processes.rank_and_count()[0] == 0
    with progress(f"Reading {images}"):
        found = _load(images, name, data, size, seed)
    print_notes(found.notes * is_first)
    model = tprod.estimators.TensorNetClassifier(
        tprod.nn.image_recipe(name, preset, len(found.train_images)),
        depth=depth,
        block=block,
        head=head,
        tube_transform=transform,
        max_epochs=epochs,
        learning_rate=learning_rate,
        batch_size=batch_size,
        random_state=seed,
        device=device,
    )
    recipe = model.recipe_for(len(found.train_images))
    if compare and recipe.depth * found.train_images[0].size ** 2 > _MOST_MATRIX_WEIGHTS:
        raise ValueError(
            "the matrix network would be too large; lower --size, or leave --compare out"
        )
    results, histories = {}, {}
    for kind in ("tensor", "matrix")[: 1 + compare]:
        with progress(f"Training the {kind} network, epoch") as advance:
            model.set_params(matrix=kind == "matrix").fit(
                found.train_images,
                found.train_labels,
                class_names=found.classes,
                checkpoint=checkpoint if kind == "tensor" else second,
                progress=advance if is_first else None,
            )
        if not is_first:
            continue
        predicted, histories[kind] = model.predict(found.test_images), model.history_
        results[kind] = {
            "parameters": sum(parameter.numel() for parameter in model.network_.parameters()),
            "best_epoch": model.history_.best_epoch,
            "validation_accuracy": model.history_.best_score,
            "test_accuracy": float((predicted == found.test_labels).mean()),
            "seconds": model.history_.seconds,
        }
        if kind == "tensor" and output is not None:
            model.save(output)
        if kind == "tensor" and predictions is not None:
            names = [found.classes[label] for label in predicted]
            write_csv(
                predictions, {"predicted": predicted, "label": found.test_labels, "name": names}
            )
    if not is_first:
        return
    if plot is not None:
        draw(plot, tprod.plots.learning_figure(histories))
    _report(images, found, dataclasses.asdict(recipe), results, as_json)
    if not as_json:
        print_files({"Model": output, "Predictions": predictions, "Figure": plot})


def _load(images: str, name: str | None, data: Path | None, size: int, seed: int) -> "ImageSet":
    if name is not None:
        return tprod.datasets.load_images(name, data)
    if not Path(images).exists() or data is not None:
        raise ValueError(
            f"{images} is not digits, mnist, fashion-mnist or cifar10"
            + (", which --data is for" if data else ", and there is no such folder")
        )
    return tprod.datasets.load_image_folder(images, size, seed)


def _report(
    images: str, found: "ImageSet", recipe: dict[str, Any], results: dict[str, Any], as_json: bool
) -> None:
    from tprod.io.loaded import abridge

    commonest = found.majority_accuracy
    counts = {"train": len(found.train_labels), "test": len(found.test_labels)}
    if as_json:
        facts = {"images": images, **counts, "classes": found.classes, "recipe": recipe}
        print_json({**facts, "networks": results, "majority_accuracy": commonest})
        return
    layers = "{depth} {block} layers, {activation}, {transform}, {head} head".format(**recipe)
    print_facts(
        {
            "Images": f"{counts['train']:,} to train and {counts['test']:,} to test, of "
            f"{len(found.classes)} classes, {by(found.train_images.shape[1:])}",
            "Classes": abridge(found.classes, 10),
            "Network": layers,
        }
    )
    rows = [
        [
            kind,
            f"{x['parameters']:,}",
            f"{x['best_epoch']} of {recipe['epochs']}",
            f"{x['validation_accuracy']:.2%}".replace("nan%", "none"),
            f"{x['test_accuracy']:.2%}",
            f"{x['seconds']:.1f} s",
        ]
        for kind, x in results.items()
    ]
    print()
    header = ["Model", "Parameters", "Best epoch", "Validation", "Test", "Time"]
    print_table([header, *rows, ["commonest class", "", "", "", f"{commonest:.2%}", ""]])


def classify(
    model_file: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file that tprod train wrote.")
    ],
    paths: Annotated[
        list[Path], typer.Argument(metavar="IMAGES", help="Images, folders or archives.")
    ],
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Classify new images with a trained network."""
    model = tprod.estimators.TensorNetClassifier.load(model_file, device)
    if len(model.sample_shape_) < 2:
        raise ValueError(f"{model_file} was fitted on the rows of a table, not on images")
    with progress("Reading"):
        photos = tprod.datasets.load_photos(paths, model.sample_shape_)
    print_notes(photos.notes)
    results = [
        {
            "image": name,
            "class": model.class_names_[chances.argmax()],
            "confidence": float(chances.max()),
        }
        for name, chances in zip(photos.names, model.predict_proba(photos.images), strict=True)
    ]
    if as_json:
        print_json({"results": results})
    else:
        rows = [[x["image"], x["class"], f"{x['confidence']:.0%}"] for x in results]
        print_table([["Image", "Class", "Confidence"], *rows])
