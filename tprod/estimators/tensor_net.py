"""A tensor neural network as an estimator. torch is imported only when one is used."""

import dataclasses
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from tprod.arrays import Array
from tprod.arrays.devices import torch_device
from tprod.arrays.progress import Progress
from tprod.estimators.samples import ScoresKnownTargets, as_labels, as_samples, draw_seed
from tprod.estimators.saving import SavableEstimator
from tprod.transforms import TransformLike

if TYPE_CHECKING:
    from tprod.nn.images.classifier import ImageClassifier
    from tprod.nn.images.presets import ImageRecipe, Preset
    from tprod.nn.tensor_nets.networks import BlockName, HeadName
    from tprod.nn.training.trainer import History


class TensorNetClassifier(ScoresKnownTargets, ClassifierMixin, SavableEstimator):  # type: ignore[misc]
    """Classifies images (samples, height, width[, channels]) with a stable tensor neural network.

    A tenth of the images is held out to pick the best epoch. The rows of a table are vectors, on
    which this is a matrix network, unless `image_shape` folds them.

    Args:
        preset: "default"; "long", which is deeper and trains for longer; "lecture", which has the
            paper's settings; or a `tprod.nn.ImageRecipe`, which can also shift and mirror the
            images. The arguments that follow replace its values, unless they are None.
        depth: The number of layers.
        block: "leapfrog", "residual", "antisymmetric" or "plain".
        head: "dense" or "tubal".
        tube_transform: M, along the width of the images.
        matrix: True trains the matrix network that the tensor network is compared with.
        max_epochs: The number of passes over the images.
        learning_rate: The highest of the schedule.
        batch_size: The number of images in each step.
        image_shape: The shape to fold the rows of a table to.
        random_state: The seed, in place of any that the recipe has.
        device: Where to fit and predict, such as "cuda". Results are NumPy's.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        class_names_: What to call each of them in a report.
        network_: The torch module, a `tprod.nn.ImageClassifier`. Its `recipe` has every setting.
        history_: The loss and the validation accuracy of each epoch.
        best_epoch_: The one whose weights were kept.

    >>> from tprod.datasets import load_images
    >>> digits = load_images("digits")
    >>> model = TensorNetClassifier(max_epochs=5).fit(digits.train_images, digits.train_labels)
    >>> model.score(digits.test_images, digits.test_labels) > 0.8
    True

    Reference: Newman, Horesh, Avron and Kilmer, "Stable tensor neural networks for rapid deep
    learning", 2018.
    """

    _saved = ("n_features_in_", "sample_shape_")
    _name_in_files = "ImageClassifier"

    def __init__(
        self,
        preset: "Preset | ImageRecipe" = "default",
        *,
        depth: int | None = None,
        block: "BlockName | None" = None,
        head: "HeadName | None" = None,
        tube_transform: TransformLike | None = None,
        matrix: bool | None = None,
        max_epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        image_shape: tuple[int, ...] | None = None,
        random_state: Any = 0,
        device: str = "cpu",
    ) -> None:
        self.preset = preset
        self.depth = depth
        self.block = block
        self.head = head
        self.tube_transform = tube_transform
        self.matrix = matrix
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.image_shape = image_shape
        self.random_state = random_state
        self.device = device

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        class_names: Sequence[str] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Train a new network.

        Args:
            X: The images, in any units.
            y: A label for each.
            class_names: If the labels are positions in a list of names, that list.
            checkpoint: A file that keeps the progress. If it exists, training goes on from it to
                the result that an unbroken run would reach.
            progress: Gets the number of epochs done, and their total.

        Returns:
            This model, fitted.
        """
        from tprod.nn.images.fitting import trained_classifier

        self._forget("network_")
        X = as_samples(self, X, reset=True)
        y = as_labels(self, X, y)
        if len(classes := np.unique(y)) < 2:
            raise ValueError("y has one class; a classifier needs at least two")
        if class_names is not None and not set(classes.tolist()) <= set(range(len(class_names))):
            raise ValueError(f"y must hold positions in the {len(class_names)} class_names")
        recipe = self.recipe_for(len(X))
        network = trained_classifier(_as_images(X), y, recipe, self.device, checkpoint, progress)
        if class_names is not None:
            network.names = [str(class_names[int(label)]) for label in classes]
        self.network_ = network
        return self

    def recipe_for(self, images: int) -> "ImageRecipe":
        """Every setting that `fit` would use on this number of images."""
        from tprod import nn

        recipe, seed = self.preset, self.random_state
        if not isinstance(recipe, nn.ImageRecipe):
            recipe = nn.image_recipe(None, recipe, images)
        chosen: dict[str, Any] = {
            "depth": self.depth,
            "block": self.block,
            "head": self.head,
            "transform": self.tube_transform,
            "matrix": self.matrix,
            "epochs": self.max_epochs,
            "learning_rate": self.learning_rate,
            "batch_size": self.batch_size,
            "seed": int(seed) if isinstance(seed, int | np.integer) else draw_seed(seed),
        }
        return dataclasses.replace(recipe, **{k: x for k, x in chosen.items() if x is not None})

    def predict(self, X: Any) -> Array:
        """One of `classes_` for each image of X."""
        return self._placed().predict(_as_images(as_samples(self, X, reset=False)))

    def predict_proba(self, X: Any) -> Array:
        """The probabilities (samples, classes) of the images of X."""
        return self._placed().predict_proba(_as_images(as_samples(self, X, reset=False)))

    def _placed(self) -> "ImageClassifier":
        check_is_fitted(self)
        return self.network_.to(torch_device(self.device))

    @property
    def classes_(self) -> Array:
        return np.array(self.network_.classes)

    @property
    def class_names_(self) -> list[str]:
        return self.network_.names

    @property
    def history_(self) -> "History":
        return self.network_.history

    @property
    def best_epoch_(self) -> int:
        return self.history_.best_epoch

    def _state(self) -> dict[str, Any]:
        state = super()._state() | self.network_.saved_state()
        if not isinstance(self.preset, str):
            state["parameters"]["preset"] = vars(self.preset)
        return state

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        from tprod import nn

        network = nn.ImageClassifier.from_saved_state(state)
        shape, recipe = network.image_shape, network.recipe
        if "parameters" not in state:  # The module was saved alone.
            state["parameters"] = {"preset": vars(recipe), "random_state": recipe.seed}
            state["n_features_in_"], state["sample_shape_"] = math.prod(shape), shape
        model = super()._from_state(state)
        model._require(sample_shape_=shape[:1] if len(model.sample_shape_) == 1 else shape)
        model._require(n_features_in_=math.prod(shape))
        if not isinstance(model.preset, str):
            model.preset = nn.ImageRecipe(**state["parameters"]["preset"])
        model.network_ = network
        return model

    def _check_loaded(self) -> None:
        self._require(sample_shape_=tuple, n_features_in_=math.prod(self.sample_shape_))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _as_images(X: Array) -> Array:
    """A vector is an image of one column, whose tubes have length 1."""
    return X[..., None] if X.ndim == 2 else X
