"""Tensor PCA."""

import copy
import math
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from tprod.algebra.mtensor import MTensor
from tprod.algebra.operands import Operand
from tprod.arrays import (
    Array,
    convert_like,
    lazy,
    namespace,
    to_numpy,
    working_dtype,
)
from tprod.arrays.devices import to_device
from tprod.decompositions.qr_eigh import qr
from tprod.estimators.pca import visits
from tprod.estimators.pca.fitting import (
    centred_slices,
    decompose,
    is_pooled,
    require_real,
    with_enough_slices,
)
from tprod.estimators.pca.naming import Components, named
from tprod.estimators.pca.pooled import PooledFeatures
from tprod.estimators.samples import as_samples, checked_blocks, chunks_of, unmasked
from tprod.estimators.saving import SavableEstimator
from tprod.io.models import Shaped
from tprod.runtime.threads import for_each
from tprod.transforms import Domain, TransformLike, domain_for
from tprod.transforms.product import multiply_faces, multiply_into_tensor


class TensorPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SavableEstimator):  # type: ignore[misc]
    """PCA of samples (samples, height, width[, channel]) by the t-SVD.

    Each sample, less the mean, is a lateral slice X, and its coefficients are transpose(U) ⋆ X for
    the leading columns U of the t-SVD. On a table (samples, features) this is ordinary PCA.

    Args:
        n_components: The number of basis images, each of which gives a sample one tube of
            coefficients. None keeps all.
        energy: If given, it replaces `n_components`: the share of the variance to keep with the
            fewest components of all faces (t-SVDII).
        ranking: With "faces", `n_components` counts single components, the strongest of all faces,
            as in TCAM. With this or `energy`, features come in order of falling variance. A complex
            component is kept whole, as two features that are each credited with half of it.
        missing: Which gaps (NaN or masked) are filled in from the rest of their tubes. "visits"
            takes those where a sample (features, times) lacks all features at a time, and refuses
            others. "entries" takes any. Tables, Dask arrays and `partial_fit` take none.
        solver: "exact", or "randomized" with `oversampling` and `power_iterations`.
        tube_transform: M, as for `tprod.svd`.
        flatten: False gives coefficients of shape (samples, n_components, width[, channel]).
        image_shape: The shape to fold the rows of a table to.
        device: Where to fit and transform, such as "cuda". Results and attributes are NumPy's.

    Attributes:
        mean_: The mean sample.
        components_: The basis images, (n_components_, height, width[, channel]). Where components
            are ranked over all faces, each is the loading of one feature.
        explained_variance_: Of each basis image, or of each feature where components are ranked
            over all faces. M must be a multiple of a unitary matrix.
        explained_variance_ratio_: The same as shares of the total.

    >>> images = np.random.default_rng(0).random((20, 8, 6))
    >>> pca = TensorPCA(n_components=3).fit(images)
    >>> pca.transform(images).shape, pca.inverse_transform(pca.transform(images)).shape
    ((20, 18), (20, 8, 6))

    Reference: Hao, Kilmer, Braman and Hoover, "Facial recognition using tensor-tensor
    decompositions", 2013.
    """

    _saved = (
        *("n_features_in_", "sample_shape_", "n_samples_seen_", "mean_", "tube_transform_"),
        *("_basis", "_values", "_ranks", "_size", "_rest", "_summary", "_is_table"),
    )

    _is_table: bool
    _summary: Array
    _visit_covariance: Array = None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        energy: float | None = None,
        ranking: Literal["tubes", "faces"] = "tubes",
        missing: Literal["visits", "entries"] = "visits",
        solver: Literal["exact", "randomized"] = "exact",
        oversampling: int = 10,
        power_iterations: int | Literal["auto"] = 2,
        tube_transform: TransformLike = "fft",
        flatten: bool = True,
        image_shape: tuple[int, ...] | None = None,
        random_state: Any = 0,
        device: str = "cpu",
    ) -> None:
        self.n_components = n_components
        self.energy = energy
        self.ranking = ranking
        self.missing = missing
        self.solver = solver
        self.oversampling = oversampling
        self.power_iterations = power_iterations
        self.tube_transform = tube_transform
        self.flatten = flatten
        self.image_shape = image_shape
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the mean and the basis of X, which may be a Dask array. `y` is ignored."""
        if lazy.is_dask(X):
            self._fit_in_passes(X)
        else:
            self._fit(X)
        return self

    def _fit_in_passes(self, X: Array) -> None:
        self._forget("_basis")
        if self.device != "cpu":
            raise ValueError(f"device is {self.device!r}, but Dask arrays are fitted on CPUs")
        first = as_samples(self, X[:1].compute(), reset=True)
        shape, dtype = (len(X), *first.shape[1:]), working_dtype(first)
        # The pass for the mean comes first, so the later ones need not check again.
        mean = checked_blocks(X).reshape(shape).astype(dtype).mean(axis=0, dtype=np.float64)
        X, self.mean_ = X.reshape(shape).astype(dtype), lazy.compute(mean)[0].astype(dtype)
        self.n_samples_seen_, self._rest, self._summary = len(X), 0.0, None
        self._visit_covariance = None
        self._decompose((X - self.mean_).swapaxes(0, 1), self.tube_transform)

    def _fit(self, X: Any) -> MTensor | None:
        """The centred slices, unless they had gaps, which the fitted model fills a little anew."""
        self._forget("_basis")
        X, gaps = visits.samples_and_gaps(self, X, reset=True)
        if gaps is not None:
            X, self._visit_covariance = visits.fit_gaps(X, gaps)
        slices, self.mean_, self._rest = centred_slices(X, self.tube_transform, self.device)
        if gaps is None:
            self._visit_covariance = visits.covariance_of_complete(X, self.mean_)
        self.n_samples_seen_, self._summary = slices.shape[1], None
        self._decompose(slices)
        return slices if gaps is None else None

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch. A run of these gives what `fit` gives on all batches together.

        It holds a height × height summary of each face. After `fit`, which holds none, only the
        kept components carry over. "hosvd" takes its M from the first batch. A batch may be one
        sample: until there are enough, the last components explain nothing.
        """
        if not hasattr(self, "_basis"):
            slices, mean, self._rest = centred_slices(
                as_samples(self, X, reset=True), self.tube_transform, self.device
            )
            seen, self._visit_covariance = slices.shape[1], None
        else:
            X = as_samples(self, X, reset=False).astype(self.mean_.dtype, copy=False)
            batch, batch_mean, outside = centred_slices(X, self.tube_transform_, self.device)
            seen, shift = self.n_samples_seen_ + len(X), batch_mean - self.mean_
            if self._summary is None:
                self._summary = self._basis.mT * self._values[:, None, :]
                self._rest = self._size * math.sqrt(max(0, 1 - self._shares().sum()))
            # Moving both means to the common one adds one more slice's worth of scatter.
            weight = math.sqrt(self.n_samples_seen_ * len(X) / seen)
            between = Operand("X", weight * shift[:, None], batch.domain)
            self._rest = math.hypot(self._rest, outside, between.outside)
            before, after = (convert_like(x, batch.faces) for x in (self._summary, between.faces))
            faces = namespace(before).concat([before, batch.faces, after], axis=2)
            slices = MTensor.from_faces(faces, batch.domain)
            mean = self.mean_ + shift * (len(X) / seen)
        if slices.shape[1] > slices.shape[0]:
            slices = qr(slices.H).R.H  # The same scatter, from no more slices than rows.
        self._decompose(with_enough_slices(self, slices))
        self.n_samples_seen_, self.mean_, self._summary = seen, mean, to_numpy(slices.faces)
        return self

    def _decompose(self, slices: Any, transform: TransformLike | None = None) -> None:
        fit = decompose(self, slices, transform)
        require_real(fit.domain)
        stored, self.tube_transform_ = fit.domain.pairing.stored, fit.transform
        self._values = to_numpy(fit.singular_values).reshape(fit.rank, -1).T[stored]
        self._ranks = fit.multirank.ravel()[stored] if is_pooled(self) else None
        self._size = math.hypot(fit.norm, self._rest) if fit.domain.row_gain else 0.0
        self._basis = np.ascontiguousarray(to_numpy(fit.left_faces()).mT)

    def transform(self, X: Any) -> Array:
        """The coefficients of each sample of X, which are lazy if X is a Dask array."""
        check_is_fitted(self)
        if lazy.is_dask(X):
            return lazy.map_samples(copy.copy(self).transform, X)  # A later fit must not reach it.
        X = self.fill(X)
        project = self._projection(working_dtype(X), self.device)
        coefficients = np.concatenate(
            for_each(lambda part: project(X[part]), chunks_of(X, self.device))
        )
        return coefficients.reshape(len(X), -1) if self.flatten else coefficients

    def fill(self, X: Any) -> Array:
        """The samples with an expected value in each gap, as `transform` sees them.

        Args:
            X: Samples, with the gaps that `missing` allows.

        Returns:
            An array (samples, height, width[, channel]).
        """
        check_is_fitted(self)
        return self._filled(X)[0]

    def _filled(self, X: Any) -> tuple[Array, Array | None]:
        X, gaps = visits.samples_and_gaps(self, X, reset=False)
        if gaps is not None:
            X = visits.fill_gaps(X, gaps, self.mean_, self._visit_covariance)
        return X, gaps

    def tables(self, study: Any) -> Components:
        """The scores, loadings and courses over time, under the names that a study has.

        Args:
            study: A `tprod.datasets.Study`, with the features and times that were fitted.

        Returns:
            `Components`, which are pandas tables.
        """
        check_is_fitted(self)
        domain, pooled = self._domain(), self._pooled()
        if pooled is None or domain.real_faces is not None:
            raise ValueError(
                "a component has one real loading for each feature only with ranking='faces' or "
                "energy, and a real tube_transform such as 'dct'; otherwise see components_"
            )
        parts = self.transform(study.X), pooled.loadings(self._basis), pooled.courses(domain)
        return named(study, *parts, self.explained_variance_ratio_)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit` and `transform`, which here share one transform of X."""
        if lazy.is_dask(X):
            return self.fit(X).transform(X)
        if (slices := self._fit(X)) is None:
            return self.transform(X)
        faces = multiply_faces(slices.faces.mT, convert_like(self._basis.conj().mT, slices.faces))
        coefficients = self._features(slices.domain, self._pooled(), faces)
        return coefficients.reshape(len(coefficients), -1) if self.flatten else coefficients

    def _projection(self, dtype: np.dtype, device: str) -> Callable[[Array], Array]:
        """The map from a chunk of checked samples to their coefficients."""
        domain, pooled = self._domain(dtype), self._pooled()
        adjoint = self._basis.conj().mT.astype(domain.face_dtype, order="C")
        offset = domain.to_faces(self.mean_[None]) @ adjoint
        adjoint, offset = to_device(adjoint, device), to_device(offset, device)
        return lambda X: self._features(
            domain, pooled, domain.to_faces(to_device(X, device)) @ adjoint - offset
        )

    @staticmethod
    def _features(domain: Domain, pooled: PooledFeatures | None, faces: Array) -> Array:
        if pooled is None:
            return to_numpy(domain.to_tensor(faces))
        return pooled.from_faces(to_numpy(faces))

    def inverse_transform(self, X: Any) -> Array:
        """The samples that these coefficients stand for, in the shape seen in `fit`."""
        check_is_fitted(self)
        X = check_array(
            unmasked("X", X), allow_nd=True, dtype=[np.float64, np.float32], ensure_min_features=0
        )
        if X[0].size != self._n_features_out:
            raise ValueError(f"X has {X[0].size} coefficients a sample, not {self._n_features_out}")
        samples = self._combine(X)
        samples += self.mean_
        return samples.reshape(len(X), -1) if self._is_table else samples

    def score(self, X: Any, y: Any = None) -> float:
        """The share of X's squared distance from `mean_` that the components keep, at most 1."""
        check_is_fitted(self)
        X, gaps = self._filled(X)
        project, lost, total = self._projection(working_dtype(X), self.device), 0.0, 0.0
        for part in chunks_of(X, self.device):
            centred = X[part] - self.mean_.astype(np.float64)
            is_seen = True if gaps is None else ~gaps[part]
            lost += np.square(centred - self._combine(project(X[part]))).sum(where=is_seen)
            total += np.square(centred).sum(where=is_seen)
        return float(1 - lost / total) if total else 1.0

    def _combine(self, X: Array) -> Array:
        domain, pooled = self._domain(X.dtype), self._pooled()
        if pooled is None:
            faces = domain.to_faces(X.reshape(len(X), -1, *domain.tubes))
        else:
            faces = pooled.to_faces(X).astype(domain.face_dtype, copy=False)
        return multiply_into_tensor(domain, faces, self._basis.astype(domain.face_dtype))

    def basis_images(self, count: int) -> Array:
        """The first `count` of `components_`, without making the others."""
        if self._ranks is None:
            return self._domain().to_tensor(self._basis[:, :count])
        features = self._n_features_out
        return self._combine(np.eye(min(count, features), features, dtype=self.mean_.dtype))

    @property
    def n_components_(self) -> int:
        return self._basis.shape[1] if self._ranks is None else self._n_features_out

    @property
    def components_(self) -> Array:
        return self.basis_images(self.n_components_)

    @property
    def explained_variance_ratio_(self) -> Array:
        if self._domain().row_gain is None:
            raise AttributeError("variances add up only if M is a multiple of a unitary matrix")
        pooled = self._pooled()
        return self._shares().sum(axis=0) if pooled is None else pooled.share_out(self._shares())

    @property
    def explained_variance_(self) -> Array:
        return self.explained_variance_ratio_ * self._size**2 / max(1, self.n_samples_seen_ - 1)

    def _shares(self) -> Array:
        """Each stored component's part of the whole variance."""
        domain = self._domain()
        weights = domain.pairing.multiplicity[:, None] / (domain.row_gain or 1)
        return weights * (self._values.astype(np.float64) / (self._size or 1)) ** 2

    @property
    def _n_features_out(self) -> int:
        if self._ranks is None:
            return self._basis.shape[1] * math.prod(self.sample_shape_[1:])
        return int(self._ranks @ self._domain().pairing.multiplicity)

    def _domain(self, dtype: np.dtype | None = None) -> Domain:
        dtype = self.mean_.dtype if dtype is None else dtype
        return domain_for(self.tube_transform_, self.sample_shape_[1:], dtype, may_project=True)

    def _pooled(self) -> PooledFeatures | None:
        return (
            None
            if self._ranks is None
            else PooledFeatures(self._domain(), self._values, self._ranks)
        )

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "_visit_covariance": self._visit_covariance}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = super()._from_state(state)
        model._visit_covariance = state.get("_visit_covariance")  # Files of 0.3.0 have none.
        if model._visit_covariance is not None:
            model._require(_visit_covariance=Shaped((math.prod(model.sample_shape_[1:]),) * 2))
        return model

    def _check_loaded(self) -> None:
        self._require(
            sample_shape_=[int] * max(1, len(self.sample_shape_)),
            mean_=Shaped(self.sample_shape_),
            n_features_in_=math.prod(self.sample_shape_),
            n_samples_seen_=int,
            _size=float,
            _rest=float,
            _is_table=bool,
        )
        domain, height = self._domain(), self.sample_shape_[0]
        faces, kind = len(domain.pairing.multiplicity), domain.face_dtype.kind
        self._require(
            _basis=Shaped((faces, "components", height), kind),
            _values=Shaped((faces, "components")),
        )
        if self._ranks is not None:
            self._require(_ranks=Shaped((faces,), "iu", below=self._basis.shape[1] + 1))
        if self._summary is not None:
            self._require(_summary=Shaped((faces, height, "columns"), kind))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_basis")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
