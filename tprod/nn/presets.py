"""Networks and recipes for images. Each setting was chosen on validation data."""

from dataclasses import dataclass, replace
from typing import Literal

from tprod.arrays import require_count
from tprod.faces.slices import Activation
from tprod.nn.networks import BlockName, HeadName
from tprod.nn.recipe import Recipe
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


def image_recipe(data_set: str = "", preset: Preset = "default") -> ImageRecipe:
    return replace(ImageRecipe())
