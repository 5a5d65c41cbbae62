"""Face recognition by tensor PCA."""

import math
import numbers
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from tprod.arrays import Array, require_count
from tprod.estimators.faces.illumination import without_lighting
from tprod.estimators.faces.neighbours import Gallery, Matches
from tprod.estimators.pca.estimator import TensorPCA
from tprod.estimators.samples import ScoresKnownTargets, as_labels, as_samples, chunks_of
from tprod.estimators.saving import SavableEstimator
from tprod.io.models import Shaped, require_like
from tprod.runtime.threads import for_each, split
from tprod.transforms import TransformLike

# Queries' features are held this many at a time.
_MOST_FEATURES = 2**23


class _Candidate(NamedTuple):
    illumination: str | None
    pca: TensorPCA
    features: Array
    accuracy: float


class TensorFaces(ScoresKnownTargets, ClassifierMixin, SavableEstimator):  # type: ignore[misc]
    """Names the person whose training image has the nearest tensor PCA coefficients.

    Images are (samples, height, width[, channel]), cropped to the face. Integer pixels are worked
    on in float32.

    Args:
        n_components: The number of basis images, or as many as the training images give.
        energy: If given, the share of the variance to keep by t-SVDII, in place of `n_components`.
        illumination: "normalize" applies `normalize_illumination`, which is decisive under harsh
            lighting and harmful under changing pose. None is the plain method. "auto" takes the one
            that recognises more training images by leave-one-out, and None on a tie.
        threshold: The distance beyond which `predict` says `unknown_label`. "auto" finds
            `threshold_` from a second fit that holds out some people and images. None always
            names someone.
        unknown_label: By default "unknown" among names and -1 among numbers.
        solver, oversampling, power_iterations, tube_transform, image_shape, random_state, device:
            As for `TensorPCA`.

    Attributes:
        pca_: The fitted `TensorPCA`.
        illumination_: What was chosen.
        leave_one_out_: The accuracy of each choice that was tried, NaN if nobody has two images.

    Reference: Hao, Kilmer, Braman and Hoover, "Facial recognition using tensor-tensor
    decompositions", 2013.
    """

    _saved = (
        *("n_features_in_", "sample_shape_", "classes_", "illumination_", "_held_out"),
        *("_features", "_people"),
    )

    def __init__(
        self,
        n_components: int = 15,
        *,
        energy: float | None = None,
        illumination: Literal["auto", "normalize"] | None = "auto",
        threshold: float | Literal["auto"] | None = None,
        unknown_label: Any = None,
        solver: Literal["exact", "randomized"] = "exact",
        oversampling: int = 10,
        power_iterations: int | Literal["auto"] = 2,
        tube_transform: TransformLike = "fft",
        image_shape: tuple[int, ...] | None = None,
        random_state: Any = 0,
        device: str = "cpu",
    ) -> None:
        self.n_components = n_components
        self.energy = energy
        self.illumination = illumination
        self.threshold = threshold
        self.unknown_label = unknown_label
        self.solver = solver
        self.oversampling = oversampling
        self.power_iterations = power_iterations
        self.tube_transform = tube_transform
        self.image_shape = image_shape
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        """Find the basis of the images X, and enrol them as the people y."""
        self._forget("pca_")
        X = as_samples(self, X, reset=True)
        classes, people = np.unique(as_labels(self, X, y), return_inverse=True)
        if self.illumination not in ("auto", "normalize", None):
            raise ValueError(
                f"illumination is {self.illumination!r}; use 'auto', 'normalize' or None"
            )
        if self.illumination == "normalize" and X.ndim not in (3, 4):
            raise ValueError(
                f"X has shape {X.shape}, and illumination='normalize' needs images; "
                "pass (samples, height, width[, channel]), or set image_shape"
            )
        self._check_threshold()
        choices: list[Any] = (
            [self.illumination] if self.illumination != "auto" else [None, "normalize"]
        )
        if self.illumination == "auto" and (X.ndim not in (3, 4) or len(classes) in (1, len(X))):
            choices = [None]
        tried = [self._try(choice, X, people) for choice in choices]
        best = max(tried, key=lambda candidate: candidate.accuracy)
        self.illumination_, self.pca_, self._features, _ = best
        self.leave_one_out_ = {candidate.illumination: candidate.accuracy for candidate in tried}
        self.classes_, self._people = classes, people
        self._held_out = self._hold_out(X, people) if self.threshold == "auto" else None
        return self

    def _hold_out(self, X: Array, people: Array) -> Array:
        """Distances as new images will have them, since a basis makes too much of what it has seen.

        Every fourth person plays a stranger, and every fourth image of the others a new photo.
        """
        is_stranger = people % 4 == 1
        is_held = is_stranger.copy()
        is_held[np.argsort(people, kind="stable")[1::4]] = True
        if not is_held.any():
            return np.empty((2, 0))
        pca, features = self._fit_basis(self.illumination_, X[~is_held])
        queries = pca.transform(_prepare(X[is_held], self.illumination_))
        distances = Gallery(features, people[~is_held]).own_and_other(queries, people[is_held])
        distances[1, ~is_stranger[is_held]] = np.inf
        return distances

    @property
    def threshold_(self) -> float:
        """The distance in force.

        For "auto" it lets 5% of the held-out strangers in, but no more than 90% of the held-out
        photos of known people.
        """
        self._check_threshold()
        if self.threshold != "auto":
            return math.inf if self.threshold is None else self.threshold
        if self._held_out is None or not self._held_out.size:
            raise ValueError("threshold='auto' must be set before a fit on at least two images")
        # A few people say little of how near a stranger can come, so their own spread caps it.
        own, other = (row[np.isfinite(row) & (row > 0)] for row in self._held_out)
        limits = [np.quantile(row, share) for row, share in ((own, 0.9), (other, 0.05)) if row.size]
        return float(min(limits, default=0))

    def _fit_basis(self, illumination: str | None, X: Array) -> tuple[TensorPCA, Array]:
        images = _prepare(X, illumination)
        count = min(require_count("n_components", self.n_components), *X.shape[:2])
        shared = self.get_params().keys() & TensorPCA().get_params().keys()
        options = {name: getattr(self, name) for name in shared - {"n_components", "image_shape"}}
        pca = TensorPCA(count, **options)
        return pca, pca.set_output(transform="default").fit_transform(images)

    def _try(self, illumination: str | None, X: Array, people: Array) -> _Candidate:
        pca, features = self._fit_basis(illumination, X)
        same, other = Gallery(features, people).leave_one_out()
        testable = np.isfinite(same)
        accuracy = float(np.mean(same[testable] < other[testable])) if testable.any() else math.nan
        return _Candidate(illumination, pca, features, accuracy)

    def enroll(self, X: Any, y: Any) -> Self:
        """Add images, of new people or known ones, under the basis as it is.

        `y` is a label for each image, or one for all.
        """
        check_is_fitted(self)
        X = as_samples(self, X, reset=False)
        y = as_labels(self, X, [y] * len(X) if np.ndim(y) == 0 else y)
        classes = unique_labels(self.classes_, y)
        self._features = np.concatenate([self._features, self._project(X)])
        self._people = np.searchsorted(classes, np.concatenate([self.classes_[self._people], y]))
        self.classes_ = classes
        if self._held_out is not None:
            added = Gallery(self._features, self._people).leave_one_out(len(self._people) - len(X))
            self._held_out = np.hstack([self._held_out, added])
        return self

    def match(self, X: Any, k: int = 3) -> Matches:
        """The `k` nearest people to each image, or all if there are fewer, and their distances."""
        check_is_fitted(self)
        k = min(require_count("k", k), len(self.classes_))
        X, gallery = as_samples(self, X, reset=False), Gallery(self._features, self._people)
        batches = split(len(X), _MOST_FEATURES // max(1, self._features.shape[1]))
        found = [gallery.nearest(self._project(X[part]), k) for part in batches]
        people, distances, images = map(np.concatenate, zip(*found, strict=True))
        return Matches(self.classes_[people], distances, images)

    def predict(self, X: Any) -> Array:
        """The person in each image of X, or `unknown_label` beyond the threshold."""
        return self.decide(self.match(X, 1))

    def decide(self, matches: Matches) -> Array:
        """The best match of each query, or `unknown_label` where it is beyond the threshold."""
        people, distances = matches.people[:, 0], matches.distances[:, 0]
        if self.threshold is None:
            return people
        are_names = isinstance(self.classes_[0], str)
        unknown = (
            ("unknown" if are_names else -1) if self.unknown_label is None else self.unknown_label
        )
        if unknown in self.classes_.tolist():
            raise ValueError(f"{unknown!r} is one of the people; set another unknown_label")
        # NumPy would otherwise turn numbers into text, or wrap -1 around.
        mixed = people.astype(object if isinstance(unknown, str) != are_names else people.dtype)
        return np.where(distances <= self.threshold_, mixed, np.array(unknown))

    def preprocess(self, X: Any) -> Array:
        """The images as the tensor PCA sees them."""
        check_is_fitted(self)
        return _prepare(as_samples(self, X, reset=False), self.illumination_)

    def reconstruct(self, X: Any) -> Array:
        """What the basis keeps of the preprocessed images."""
        return self.pca_.inverse_transform(self.pca_.transform(self.preprocess(X)))

    def gallery_images(self, indices: Any) -> Array:
        """What is known of these gallery images: their reconstructions, after preprocessing."""
        return self.pca_.inverse_transform(self._features[np.ravel(indices)])

    def _project(self, X: Array) -> Array:
        project = self.pca_._projection(self._features.dtype, self.device)
        chunks = for_each(
            lambda part: project(_prepare(X[part], self.illumination_)), chunks_of(X, self.device)
        )
        return np.concatenate(chunks).reshape(len(X), -1)

    def _check_threshold(self) -> None:
        is_distance = isinstance(self.threshold, numbers.Real) and float(self.threshold) >= 0
        if not (is_distance or self.threshold in ("auto", None)):
            raise ValueError(f"threshold is {self.threshold!r}; use a distance, 'auto' or None")

    def _state(self) -> dict[str, Any]:
        nested = {"pca": self.pca_._state(), "leave_one_out": list(self.leave_one_out_.items())}
        return super()._state() | nested | {"classes_": np.array(self.classes_.tolist())}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = super()._from_state(state)
        model.pca_ = TensorPCA._from_state(state["pca"]).set_output(transform="default")
        model.leave_one_out_ = dict(state["leave_one_out"])
        require_like("the basis's sample_shape_", model.pca_.sample_shape_, model.sample_shape_)
        model._require(_features=Shaped((len(model._people), model.pca_._n_features_out)))
        return model

    def _check_loaded(self) -> None:
        self._require(
            n_features_in_=math.prod(self.sample_shape_),
            illumination_={None, "normalize"},
            classes_=Shaped(("people",), "biufUSMm"),
            _people=Shaped(("images",), "iu", below=len(self.classes_)),
            _held_out=None if self._held_out is None else Shaped((2, "held out")),
        )
        require_like("the number of people", len(np.unique(self._people)), len(self.classes_))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pca_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _prepare(X: Array, illumination: str | None) -> Array:
    images = X.astype(np.float32) if X.dtype.kind != "f" and X.itemsize <= 2 else X
    return images if illumination is None else without_lighting(images)
