"""The training behind `tprod.estimators.TensorNetClassifier`, which describes the arguments."""

import os
import zlib

import numpy as np
import torch
from torch import Tensor

from tprod.arrays import Array
from tprod.arrays.devices import torch_device
from tprod.arrays.progress import Progress
from tprod.arrays.splits import validation_split
from tprod.nn.images.augmentation import Augmenter
from tprod.nn.images.classifier import ImageClassifier, checked_images
from tprod.nn.images.presets import ImageRecipe
from tprod.nn.tensor_nets.networks import smoothness
from tprod.nn.training.trainer import tracking_gradients, train


@tracking_gradients()
def trained_classifier(
    images: Array,
    labels: Array,
    recipe: ImageRecipe,
    device: str,
    checkpoint: str | os.PathLike[str] | None,
    progress: Progress | None,
) -> ImageClassifier:
    """A new module, at the epoch that did best on a held-out share of `images`."""
    images = checked_images(images)
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] > 4:
        raise ValueError(f"images has shape {images.shape}; move its channels to the last axis")
    classes, codes = np.unique(labels, return_inverse=True)
    model = ImageClassifier(images.shape[1:], classes.tolist(), recipe).to(torch_device(device))
    kept, held = validation_split(codes, recipe.validation, recipe.seed)
    planes, held_planes = model.as_planes(images[kept]), model.as_planes(images[held])
    targets, held_targets = (torch.tensor(codes[x], device=planes.device) for x in (kept, held))
    if recipe.standardize:
        model.standardize(planes)
    augmenter = Augmenter(planes, recipe.shift, recipe.flip)

    def loss(draws: Tensor) -> Tensor:
        scores = model.scores(augmenter.images(draws))
        value = model.net.loss(scores, targets[draws[:, 0]], recipe.label_smoothing)
        return value + recipe.smoothness * smoothness(model) if recipe.smoothness else value

    def accuracy() -> Tensor:
        return (model.scores_in_batches(held_planes).argmax(1) == held_targets).float().mean()

    contents = [] if checkpoint is None else [np.ascontiguousarray(images), codes]
    model.history = train(
        model,
        loss,
        augmenter.draw,
        recipe,
        accuracy if len(held) else None,
        checkpoint=checkpoint,
        identity=str([zlib.crc32(array.data) for array in contents]),
        progress=progress,
        capture=True,
    )
    return model
