"""Transforms bound to a tube shape and a dtype: the way from tensors to faces and back."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tprod.arrays import (
    Array,
    Constant,
    cast,
    convert_like,
    fresh_copy,
    is_complex,
    run_on_host,
    suits_host,
    tracks_gradients,
)
from tprod.runtime.schedule import is_recorded_on_host
from tprod.runtime.threads import on_one_thread
from tprod.transforms import blocks
from tprod.transforms.base import Identity, Transform, require_invertible
from tprod.transforms.codecs import (
    Codec,
    Dense,
    DensePairs,
    Slices,
    Staged,
    Weighted,
    densify,
    three_real_products,
)
from tprod.transforms.cosine import Cosine
from tprod.transforms.fourier import Fourier
from tprod.transforms.pairing import Pairing
from tprod.transforms.projected import dense_projection

_UNIT_AT_ONE = (Fourier, Cosine, Identity)
# In units of eps times the largest face. Tubes of one wave leave up to 13 in the other faces.
_ROUNDING = 16
# A GPU multiplies far faster than it moves data, so a real M stays one product up to this length.
_LONGEST_DENSE = 1024
# With fewer entries, autograd's own operations cost less than one of ours. A real matrix takes only
# one of them, and so does well for longer.
_FEWEST_RECORDED = 2**14


class Domain:
    """The transform domain of tensors with tube axes `tubes`, one transform for each.

    Faces are held as one stack (faces, rows, columns). For real tensors it holds one face of each
    conjugate pair, so paired faces cannot come apart.
    """

    def __init__(
        self, transforms: tuple[Transform, ...], tubes: tuple[int, ...], dtype: np.dtype
    ) -> None:
        self.transforms, self.tubes = transforms, tubes
        lengths = tubes or (1,)
        axes = list(zip(transforms, lengths, strict=True))
        for axis, (transform, length) in enumerate(axes, start=2):
            require_invertible(transform, dtype)
            if transform.length not in (None, length):
                raise ValueError(
                    f"transform is {transform.face_count(transform.length)} × {transform.length}, "
                    f"but the tubes on axis {axis} have length {length}; "
                    "M needs one column for each entry"
                )
        counts = tuple(transform.face_count(length) for transform, length in axes)
        self.face_shape = counts[: len(tubes)]
        """The shape of a value for each face. It is `tubes`, unless M is projected."""
        self.is_projected = counts != lengths

        complex_dtype = np.promote_types(dtype, np.complex64)
        partners: list[Any] = [transform.partners(length) for transform, length in axes]
        is_real = dtype.kind == "f" and all(rows is not None for rows in partners)
        halves = [i for i, (one, n) in enumerate(axes) if isinstance(one, Fourier) and n > 2]
        half_axis = max(halves, key=lengths.__getitem__) if is_real and halves else None
        self.pairing = Pairing(counts, partners if is_real else None, half_axis)
        has_pairs = bool((self.pairing.multiplicity == 2).any())

        self.dtype = dtype if is_real else complex_dtype
        """The dtype of tensors: complex if the data is, or if M's rows do not pair up."""
        self.face_dtype = complex_dtype if has_pairs else self.dtype
        self.count = len(self.pairing.stored)
        """The number of faces in a stack."""
        self.real_faces = self.pairing.multiplicity == 1 if has_pairs else None
        """Which faces of a complex stack are real, where that is known."""
        self._real_positions = Constant(np.flatnonzero(self.pairing.multiplicity == 1))
        row_norms = functools.reduce(np.kron, [one.row_norms(length) for one, length in axes])
        self._row_norms = Constant(row_norms[self.pairing.stored])
        self.clear_share = _ROUNDING * float(
            np.finfo(dtype).eps * row_norms.max() / row_norms.min()
        )
        """A face above this share of the largest is surely above its `rounding_errors`."""
        self.is_trainable = any(transform.is_trainable for transform in transforms)

        self.is_trivial = self.count == 1 and all(type(one) in _UNIT_AT_ONE for one in transforms)
        """Whether M = 1, so that a tensor is its own face."""

        dtypes = self.dtype, self.face_dtype
        staged = self._staged = Staged(transforms, lengths, self.pairing, half_axis, dtypes)
        is_short = all(one.dense_is_faster(math.prod(lengths), self.dtype) for one in transforms)
        self.codec: Codec = on_one_thread(self._densified) if is_short else staged
        if all(type(one) is Identity for one in transforms):
            self.codec = Slices(self.count, self.dtype)

    def _densified(self) -> Dense | DensePairs:
        if self.is_projected:
            return dense_projection(self._staged, self.transforms)
        return densify(self._staged)

    @property
    def transform(self) -> Transform | tuple[Transform, ...]:
        """What to pass as `transform` to work in this domain."""
        return self.transforms[0] if len(self.transforms) == 1 else self.transforms

    @functools.cached_property
    def gain(self) -> float | None:
        """The ℓ in MᴴM = ℓI over all tube axes, or None if there is none."""
        return None if self.is_projected else self.row_gain

    @functools.cached_property
    def row_gain(self) -> float | None:
        """The ℓ in MMᴴ = ℓI. The faces then hold ℓ times the energy of the part that M keeps."""
        axes = zip(self.transforms, self.tubes or (1,), strict=True)
        gains: list[Any] = [transform.gain(length) for transform, length in axes]
        return None if None in gains else math.prod(gains)

    @functools.cached_property
    def inverse_norm(self) -> float:
        """The most by which the way back can magnify the norm of all faces."""
        return math.prod(
            1 / math.sqrt(one.gain(length) or np.linalg.svdvals(one.matrix(length))[-1] ** 2)
            for one, length in zip(self.transforms, self.tubes or (1,), strict=True)
        )

    def require_unitary(self, purpose: str) -> float:
        if self.is_projected:
            raise ValueError(
                f"{purpose} needs the whole of each tube, and {self.transform} drops part of it; "
                "use a square M, such as from_data gives without faces"
            )
        return self.require_orthogonal_rows(purpose)

    def require_orthogonal_rows(self, purpose: str) -> float:
        """As `require_unitary`, for callers that account for what a projected M drops."""
        if self.row_gain is None:
            raise ValueError(
                f"{purpose} needs a transform that is a multiple of a unitary matrix, and "
                f"{self.transform} is not; use fft, dct, haar, hosvd or an orthogonal M"
            )
        return self.row_gain

    @functools.cached_property
    def dense(self) -> Dense:
        """Two matrices, real if the tensors are, between which the faces multiply one by one."""
        codec = self.codec if isinstance(self.codec, Dense | DensePairs) else self._densified()
        if isinstance(codec, DensePairs):
            return three_real_products(codec, self.pairing.multiplicity == 2)
        assert isinstance(codec, Dense)
        return codec

    def codec_for(self, array: Array) -> Codec:
        is_plain = self.is_trainable or isinstance(self.codec, Slices)
        if isinstance(array, np.ndarray) or array.is_cpu or is_plain or self.real_faces is not None:
            return self.codec
        return self.dense if self.dtype.kind == "f" and self.count <= _LONGEST_DENSE else self.codec

    def suits_host(self, array: Array) -> bool:
        """Whether the host's kernels may stand in for torch's."""
        return isinstance(array, np.ndarray) or (not self.is_trainable and suits_host(array))

    def is_tracked(self, array: Array) -> bool:
        """Whether autograd follows the faces of this tensor, for its own sake or for M's."""
        return not isinstance(array, np.ndarray) and (self.is_trainable or tracks_gradients(array))

    def to_faces(self, tensor: Array, power: int = 0) -> Array:
        """Transform `tensor` to faces, each scaled by its weight to this power.

        The adjoint is `to_tensor` with `power - 1`.
        """
        if self.suits_host(tensor):
            return run_on_host(blocks.to_faces, self._weighted(self.codec, power), tensor)
        if self.is_recorded(tensor):
            return _linear(self.to_faces, self.to_tensor, power, -1, cast(tensor, self.dtype))
        faces = blocks.to_faces(self._weighted(self.codec_for(tensor), power), tensor)
        if self.real_faces is not None and not tensor.is_cpu:
            # cuFFT leaves rounding errors in the faces that are real.
            faces.imag.index_fill_(0, self._real_positions.like(faces), 0)
        return faces

    def to_tensor(self, faces: Array, power: int = 0) -> Array:
        """Scale each face by its weight to this power, and transform back."""
        if self.suits_host(faces):
            return run_on_host(
                blocks.to_tensor, self._weighted(self.codec, power), faces, self.tubes
            )
        if self.is_recorded(faces):
            return _linear(self.to_tensor, self.to_faces, power, 1, faces)
        return blocks.to_tensor(self._weighted(self.codec_for(faces), power), faces, self.tubes)

    def is_recorded(self, tensor: Array) -> bool:
        """Whether each way is one operation of autograd, with the other way as its adjoint."""
        return (
            tensor.numel() >= _FEWEST_RECORDED * (64 if isinstance(self.codec, Dense) else 1)
            and is_recorded_on_host(tensor)
            and self.gain is not None
            # An explicit M is unitary only to its own rounding.
            and not any(transform.length for transform in self.transforms)
        )

    def _weighted(self, codec: Codec, power: int) -> Codec:
        """A face's weight is what its energy counts for in the tensor's."""
        if power == 0 or (self.gain == 1 and self.real_faces is None):
            return codec
        return Weighted(codec, (self.pairing.multiplicity / self.gain) ** power)

    def rounding_errors(self, sizes: Array) -> Array:
        """For faces of these sizes (faces,), the size of the rounding errors in each.

        A transform mixes the slices, so even a face that should be zero holds errors in proportion
        to the largest one.
        """
        share = _ROUNDING * float(np.finfo(self.dtype).eps)
        if isinstance(self.codec, Slices):
            return share * sizes
        rows = self._row_norms.like(sizes)
        return share * (sizes / rows).max() * rows

    def transposed(self, tensor: Array) -> Array:
        """The tensor whose faces are the conjugate transposes of this one's, in fresh memory."""
        swapped = cast(tensor, self.dtype).swapaxes(0, 1)
        tensor = swapped if self.tubes else swapped[..., None]
        # Conjugating along one axis conjugates the others' entries too, which the next must undo.
        for axis, one in enumerate(self.transforms, start=2):
            tensor = tensor if axis == 2 else tensor.conj()
            if axis == tensor.ndim - 1:
                tensor = one.conjugate(tensor)
            else:
                tensor = one.conjugate(tensor.swapaxes(axis, -1)).swapaxes(axis, -1)
        tensor = tensor.real if self.dtype.kind == "f" and is_complex(tensor) else tensor
        tensor = tensor if self.tubes else tensor[..., 0]
        is_own = isinstance(tensor, np.ndarray) and tensor.flags.owndata
        return tensor if is_own and tensor.flags.c_contiguous else fresh_copy(tensor)

    def over_all_faces(self, values: Array) -> Array:
        """Real values (faces, ...) as (..., *face_shape), repeated for each conjugate partner."""
        repeated = values[convert_like(self.pairing.source, values)]
        return repeated.reshape(len(repeated), -1).T.reshape((*values.shape[1:], *self.face_shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return Domain, (self.transforms, self.tubes, self.dtype)


def _linear(
    way: Callable[..., Array], back: Callable[..., Array], power: int, change: int, array: Array
) -> Array:
    from tprod.runtime.recording import Multilinear

    return Multilinear.apply(lambda x: way(x, power), [lambda x: back(x, power + change)], array)
