"""t-SVDMII with quantised factors: what to keep of each face at a given step.

One step serves every number, because vectors are weighted by their σ. Each choice is the one with
the least squared error + `BIT_PRICE` × bits, in units of the squared step.
"""

import math

import numpy as np

from tprod.arrays import Array, to_numpy
from tprod.arrays.devices import to_device
from tprod.compression.layout import Layout
from tprod.compression.quantised import Face, each_face, scan_order, spatial_dct, unit_rows
from tprod.facewise.spectra import Spectra
from tprod.runtime.threads import for_each, split
from tprod.transforms import from_data

BIT_PRICE = math.log(2) / 6
"""A uniform quantiser's error is step² / 12, and a bit less doubles the step."""

# A triplet pays for its bits once σ² is this many times the error of quantising its vectors.
_WORTH_KEEPING = 2.5
# Rounding a little towards zero saves more in bits than it adds in error.
_FACTOR_BIAS, _ENTRY_BIAS = 0.08, 0.14
# Refitting the right vectors takes back part of the left ones' error, so those can be coarser.
_LEFT_COARSENING = 1.25


class Quantiser:
    """A tile's faces and their singular values, from which it can be quantised at any step."""

    def __init__(self, values: Array, layout: Layout, device: str = "cpu") -> None:
        tensor = values.transpose(layout.order)
        faces = spatial_dct(layout.domain(tensor.shape[2:]).to_faces(tensor))
        self._faces = faces = np.ascontiguousarray(faces)
        flat = faces.reshape(len(faces), -1)
        self._rows_of_m = np.zeros((len(faces), 0))
        if layout.transform == "hosvd":
            self._rows_of_m = matrix = from_data(faces, axis=0).matrix(len(faces))
            blocks = split(flat.shape[1], max(512, 2**16 // len(flat)))
            for_each(lambda part: np.copyto(flat[:, part], matrix @ flat[:, part]), blocks)
        self._peaks = np.maximum(flat.max(axis=1), -flat.min(axis=1))
        self._spectra = Spectra(to_device(faces, device))
        self._energies = np.einsum("ij,ij->i", flat, flat)
        self._left: list[Array] = []

    def step_for(self, squared_error: float) -> float:
        """A first guess, from the singular values alone."""
        squares, (_, rows, columns) = self._spectra.values**2, self._faces.shape
        # The error of a kept triplet, in squared steps. A face never costs more than its entries.
        numbers = min(rows + columns, rows * columns / squares.shape[1] * 1.5) / 12
        low, high = math.sqrt(squared_error / self._faces.size), math.sqrt(squares.max() / numbers)
        for _ in range(20):
            step = math.sqrt(low * max(low, high))
            kept = squares > _WORTH_KEEPING * numbers * step**2
            too_coarse = squares[~kept].sum() + kept.sum() * numbers * step**2 > squared_error
            low, high = (low, step) if too_coarse else (step, high)
        return low

    def prepare(self, finest_step: float) -> None:
        """Find the singular vectors that are worth keeping at this step or a coarser one."""
        _, rows, columns = self._faces.shape
        self._spectra.sharpen(self._threshold(finest_step))
        ranks = (self._spectra.values > self._threshold(finest_step)).sum(axis=1)
        # Factors with many more numbers than the face itself never win.
        ranks[ranks * (rows + columns) > 1.25 * rows * columns] = 0
        triplets = self._spectra.triplets(ranks)
        weighted = to_numpy(triplets.left * triplets.values[:, None])
        self._left = np.split(weighted, np.cumsum(ranks)[:-1])

    def _threshold(self, step: float) -> float:
        return step * math.sqrt(_WORTH_KEEPING * sum(self._faces.shape[1:]) / 12)

    def quantise(self, step: float) -> tuple[list[Face], float, float]:
        """The faces, their squared error, and about how many bits they take."""
        forms = each_face(lambda index: self._best_form(index, step), self._faces)
        faces, errors, bits = zip(*forms, strict=True)
        return list(faces), sum(errors) * step**2, sum(bits)

    def _best_form(self, index: int, step: float) -> tuple[Face, float, float]:
        _, rows, columns = self._faces.shape
        energy = self._energies[index] / step**2
        no_factors, nothing = np.zeros((0, rows + columns)), np.zeros(0)
        forms = [(Face(no_factors, nothing, nothing), energy, 0.0)]
        left = self._left[index]
        left = left[self._spectra.values[index, : len(left)] > self._threshold(step)]
        if not len(left) and self._peaks[index] < 2 * step and energy < rows * columns / 8:
            return forms[0]

        face, row = self._faces[index] / step, np.rint(self._rows_of_m[index] * math.sqrt(energy))
        row_error = energy * _energy(unit_rows(row) - self._rows_of_m[index])
        row_bits = _bits(row)
        scanned = face.ravel()[scan_order(rows, columns)]
        entries = _round(scanned, _ENTRY_BIAS)
        error, is_set = _energy(scanned - entries) + row_error, entries != 0
        if is_set.any():
            entries = entries[: len(entries) - is_set[::-1].argmax()]
            forms.append((Face(no_factors, entries, row), error, _bits(entries) + row_bits))
        if len(left):
            factors, error = _quantise_factors(face, left / step)
            forms.append(
                (Face(factors, nothing, row), error + row_error, _bits(factors) + row_bits)
            )
        return min(forms, key=lambda form: form[1] + BIT_PRICE * form[2])


def _quantise_factors(face: Array, weighted_left: Array) -> tuple[Array, float]:
    """The right vectors are fitted to the left ones as they will be read back."""
    left = _round(weighted_left / _LEFT_COARSENING, _FACTOR_BIAS)
    basis = unit_rows(left)
    gram = basis @ basis.T + 1e-15 * np.eye(len(basis))
    right = _round(np.linalg.inv(gram) @ (basis @ face), _FACTOR_BIAS)
    return np.hstack([left, right]), _energy(basis.T @ right - face)


def _round(values: Array, bias: float) -> Array:
    shifted = np.copysign(bias, values)
    return np.rint(np.subtract(values, shifted, out=shifted), out=shifted)


def _energy(values: Array) -> float:
    return float(np.vdot(values, values))


def _bits(integers: Array, run: int = 128) -> float:
    """The entropy of two-sided geometric laws fitted to short runs, as an adaptive coder nears."""
    if not integers.size:
        return 0.0
    starts = np.arange(0, integers.size, run)
    lengths = np.minimum(run, integers.size - starts)
    mean = np.add.reduceat(np.abs(integers.ravel()), starts) / lengths + 1e-3
    return float(lengths @ (np.arcsinh(mean) + mean * np.arcsinh(1 / mean))) / math.log(2)
