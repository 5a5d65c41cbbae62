"""A network for images, with all that it needs to classify new ones."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tprod.arrays import Array, as_array, require_finite, to_numpy
from tprod.arrays.devices import torch_device
from tprod.io.models import require_like
from tprod.nn.images.presets import ImageRecipe
from tprod.nn.tensor_nets.networks import MatrixNet, TensorNet
from tprod.nn.training import saving
from tprod.nn.training.trainer import History

_ENTRIES_AT_ONCE = 2**22


class ImageClassifier(nn.Module):
    """The torch module of `tprod.estimators.TensorNetClassifier`: scaling, and a `TensorNet`.

    It takes images (samples, height, width[, channels]), in the units that it was trained on.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self, image_shape: Sequence[int], classes: Sequence[Any], recipe: ImageRecipe
    ) -> None:
        super().__init__()
        self.image_shape, self.classes, self.recipe = tuple(image_shape), list(classes), recipe
        self.names = [str(label) for label in classes]
        """What to call each of `classes` in a report."""
        self.history = History()
        height, width, channels = (*image_shape, 1)[:3]
        self.net = (MatrixNet if recipe.matrix else TensorNet)(
            (channels, height, width),
            len(classes),
            recipe.depth,
            recipe.block,
            recipe.head,
            step=recipe.step,
            transform=recipe.transform,
            activation=recipe.activation,
            reversible=recipe.reversible,
            generator=torch.Generator().manual_seed(recipe.seed),
        )
        self.register_buffer("mean", torch.full((channels, 1, 1), 127.5))
        self.register_buffer("deviation", torch.full((channels, 1, 1), 127.5))

    def forward(self, images: Array) -> Tensor:
        """The scores (samples, classes)."""
        return self.scores_in_batches(self.as_planes(images))

    @torch.no_grad()
    def predict(self, images: Array) -> Array:
        """One of `classes` for each image, in NumPy."""
        return np.array(self.classes)[to_numpy(self(checked_images(images)).argmax(1))]

    @torch.no_grad()
    def predict_proba(self, images: Array) -> Array:
        """The softmax (samples, classes) of the scores, in NumPy."""
        return to_numpy(self(checked_images(images)).softmax(1))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `tprod.load` opens as a `TensorNetClassifier`."""
        saving.save(path, "ImageClassifier", self.saved_state())

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "cpu") -> Self:
        """The module alone, from such a file."""
        with saving.loading(path, "ImageClassifier") as state:
            model = cls.from_saved_state(state)
        return model.to(torch_device(device))

    def saved_state(self) -> dict[str, Any]:
        """All that a file holds of the module."""
        return {
            "arguments": (self.image_shape, self.classes, vars(self.recipe)),
            "names": self.names,
            "history": dataclasses.asdict(self.history),
            "weights": self.state_dict(),
        }

    @classmethod
    def from_saved_state(cls, state: dict[str, Any]) -> Self:
        """Undo `saved_state`, and refuse weights that do not fit the settings."""
        image_shape, classes, recipe = state["arguments"]
        require_like("the image shape", image_shape, [int] * (2 if len(image_shape) < 3 else 3))
        require_like("classes", classes, [str | int | float] * len(classes))
        require_like("names", state["names"], [str] * len(classes))
        model, mean = cls(image_shape, classes, ImageRecipe(**recipe)), state["weights"]["mean"]
        if mean.is_floating_point():
            model.to(mean.dtype)
        saving.load_weights(model, state["weights"])
        model.names, model.history = state["names"], History.from_saved(state["history"])
        return model.eval()

    def as_planes(self, images: Array) -> Tensor:
        """(samples, channels, height, width) on the model's device, with bytes kept as bytes."""
        if tuple(images.shape[1:]) != self.image_shape:
            raise ValueError(
                f"images has shape {tuple(images.shape)}; this model takes "
                f"(samples, {', '.join(map(str, self.image_shape))})"
            )
        if isinstance(images, np.ndarray):
            kind = np.uint8 if images.dtype == np.uint8 else np.float32
            images = torch.from_numpy(np.require(images, kind, ["C", "W"]))
        images = images.to(self.mean.device)
        return images[:, None] if images.ndim == 3 else images.permute(0, 3, 1, 2)

    def standardize(self, planes: Tensor) -> None:
        """Scale all later images by the mean and deviation of each channel of these."""
        sample = planes[:: 1 + planes.numel() // _ENTRIES_AT_ONCE].double()
        deviation, mean = torch.std_mean(sample, dim=(0, 2, 3), keepdim=True)
        self.mean.copy_(mean[0])
        self.deviation.copy_(torch.where(deviation > 0, deviation, 1)[0])

    def scores(self, planes: Tensor) -> Tensor:
        """`forward`, for one batch of what `as_planes` returned."""
        return self.net(
            torch.addcmul(-self.mean / self.deviation, planes.to(self.mean), 1 / self.deviation)
        )

    def scores_in_batches(self, planes: Tensor) -> Tensor:
        """`scores`, in little memory."""
        size = 1 + _ENTRIES_AT_ONCE // int(np.prod(self.image_shape))
        return torch.cat([self.scores(batch) for batch in planes.split(size)])


def checked_images(images: Array) -> Array:
    images = to_numpy(as_array("images", images))
    if images.ndim not in (3, 4) or images.dtype.kind == "c" or 0 in images.shape[1:]:
        raise ValueError(
            f"images has shape {images.shape} and dtype {images.dtype}; "
            "give real (samples, height, width) or (samples, height, width, channels)"
        )
    if images.dtype.kind == "f":
        require_finite("images", images)
    return images
