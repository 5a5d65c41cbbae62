"""Networks and recipes for images."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from tprod.arrays import require_count
from tprod.nn.passes.slices import Activation
from tprod.nn.tensor_nets.networks import BlockName, HeadName
from tprod.nn.training.recipe import Recipe
from tprod.transforms import TransformLike

Preset = Literal["default", "long", "lecture"]


@dataclass(frozen=True, kw_only=True)
class ImageRecipe(Recipe):
    """A `Recipe`, the arguments of the `TensorNet`, and what is done to the images."""

    depth: int = 4
    block: BlockName = "leapfrog"
    head: HeadName = "dense"
    step: float = 0.5
    transform: TransformLike = "dct"
    activation: Activation = "tanh"
    reversible: bool = False
    matrix: bool = False
    """Train a `MatrixNet` instead."""
    standardize: bool = True
    """Scale each channel by the training images' mean and deviation, or else to [−1, 1]."""
    shift: int = 0
    """Move each training image by up to this many pixels each way."""
    flip: bool = False
    """Mirror half of the training images."""
    label_smoothing: float = 0.0
    smoothness: float = 0.0
    """The weight of `smoothness` in the loss."""
    validation: float = 0.1
    """The share of the images that picks the best epoch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("shift", self.shift, least=0)


_TUNED: dict[str | None, dict[str, Any]] = {
    "mnist": {"epochs": 12, "batch_size": 128, "learning_rate": 5e-3, "shift": 1},
    "fashion-mnist": {"epochs": 12, "batch_size": 128, "learning_rate": 5e-3, "flip": True},
    "cifar10": {
        **{"epochs": 50, "depth": 8, "step": 0.35, "learning_rate": 2e-3, "weight_decay": 0.3},
        **{"shift": 3, "flip": True},
    },
    "digits": {"epochs": 40, "batch_size": 32, "learning_rate": 1e-2},
}


def image_recipe(
    name: str | None = None, preset: Preset = "default", images: int = 50_000
) -> ImageRecipe:
    """The recipe for a data set of `tprod.datasets.load_images`, or for so many other `images`.

    "long" is deeper and trains for longer. "lecture" has the settings of the 2018 paper.
    """
    if preset == "lecture":
        is_colour = name == "cifar10"
        return ImageRecipe(
            epochs=300 if is_colour else 100,
            batch_size=100 if is_colour else 20,
            learning_rate=0.01 if is_colour else 0.1,
            optimizer="sgd",
            schedule="constant",
            head="tubal",
            step=0.1,
            standardize=not is_colour,
        )
    if preset not in ("default", "long"):
        raise ValueError(f"preset is {preset!r}; use 'default', 'long' or 'lecture'")
    untuned = {
        "epochs": 20 if images > 10_000 else 40,
        "batch_size": min(100, max(8, images // 40)),
    }
    settings = {"learning_rate": 2e-3, "weight_decay": 0.05, **_TUNED.get(name, untuned)}
    recipe = ImageRecipe(activation="relu", label_smoothing=0.1, **settings)
    if preset == "long":
        return replace(
            recipe,
            epochs=3 * recipe.epochs,
            depth=8,
            shift=recipe.shift + bool(recipe.shift),
            learning_rate=min(recipe.learning_rate, 3e-3),
        )
    return recipe
