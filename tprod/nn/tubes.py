"""A transform as part of a module."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tprod.arrays import require_count
from tprod.nn.passes.flow import Side
from tprod.nn.passes.slices import mix
from tprod.transforms import Identity, TransformLike, domain_for

LONGEST_TUBES = 4096
"""Modules hold M as a dense matrix."""


class TubeTransform(nn.Module):
    """The core's matrices for a transform, as buffers that follow `.to()` and `state_dict`.

    Under a real M, `analysis` is M and `synthesis` is M⁻¹. Under a complex one whose rows pair up,
    as the DFT's do, they are real too, with three faces for each pair. They are rounded afresh
    from double precision for each dtype, so `.double()` gives a double-precision M.
    """

    analysis: Tensor
    synthesis: Tensor
    conjugation: Tensor
    """Takes tubes to those with conjugate coefficients. Only a complex M has it."""
    unit: Tensor
    """The identity tube. Only a complex M has it."""

    def __init__(self, transform: TransformLike, tubes: int) -> None:
        super().__init__()
        if require_count("tubes", tubes) > LONGEST_TUBES:
            raise ValueError(f"the tubes have length {tubes}; modules take at most {LONGEST_TUBES}")
        domain = domain_for(transform, (tubes,), np.dtype(np.float64))
        if domain.is_trainable:
            raise ValueError("transform requires gradients, but modules hold M fixed; detach it")
        if domain.dtype.kind == "c":
            raise ValueError(
                "transform would make real activations complex; use a real M, or one whose rows "
                "are conjugates of each other, as those of 'fft' are"
            )
        self.transform, self.tubes = domain.transforms[0], tubes
        self.is_real = domain.real_faces is None
        self.gain = domain.gain or 1.0
        self.is_identity = self.transform == Identity()
        dense = domain.dense
        values = {"analysis": dense.analysis.values, "synthesis": dense.synthesis.values.T}
        self.is_causal = self.is_real and not np.triu(values["analysis"], 1).any()
        if self.is_causal:  # Rounding in the inverse must not let the future through.
            values["synthesis"] = np.tril(values["synthesis"])
        if not self.is_real:
            values["conjugation"] = self.transform.conjugate(np.eye(tubes)).real.T
            values["unit"] = self.transform.inverse(np.ones(tubes)).real
        self.exact = {name: torch.from_numpy(array.copy()) for name, array in values.items()}
        for name, exact in self.exact.items():
            self.register_buffer(name, torch.empty(exact.shape).copy_(exact))

    def forward(self, slices: Tensor) -> Tensor:
        """The faces of slices (tubes, ...)."""
        return slices if self.is_identity else mix(self.analysis, slices)

    def inverse(self, faces: Tensor) -> Tensor:
        return faces if self.is_identity else mix(self.synthesis, faces)

    def settle(self, product: Tensor) -> Tensor:
        """A product of faces in the form that `forward` gives, fit for a further product."""
        return product if self.is_real else self(self.inverse(product))

    def sides(self, faces: Tensor) -> tuple[Side, Side]:
        """For products with the tensors that have these faces, and with their transposes."""
        if self.tubes == 1 and self.is_identity:
            return Side(None, faces, None), Side(None, faces.mT, None)
        into, back = self.analysis, self.synthesis
        if self.is_real:
            return Side(into, faces, back), Side(into, faces.mT, back)
        # Wᴴ ⋆ A is the conjugate of (W with each slice transposed) ⋆ (the conjugate of A).
        conjugated = Side(into @ self.conjugation, faces.mT, self.conjugation @ back)
        return Side(into, faces, back), conjugated

    def require_real(self, purpose: str) -> None:
        if not self.is_real:
            raise ValueError(
                f"{purpose} needs a real M, and {self.transform} is complex; use 'dct'"
            )

    def require_causal(self) -> None:
        if not self.is_causal:
            raise ValueError(
                f"{self.transform} is not lower triangular, so later windows would reach earlier "
                "ones; forecast under 'banded', 'banded-harmonic', 'identity' or such an M"
            )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        before = self.analysis
        super()._apply(fn, recurse)
        if self.analysis is not before:
            for name, exact in self.exact.items():
                getattr(self, name).copy_(exact)
        return self

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Weights mean nothing under another M, so one that differs is an error."""
        for name, exact in self.exact.items():
            saved = state.get(prefix + name)
            if saved is None or saved.shape != exact.shape:
                continue
            allowed = 2**-7 * float(exact.abs().max())  # It may have been through bfloat16.
            if not (saved.cpu() - exact).abs().max() <= allowed:
                rest[-1].append(
                    f"{prefix}{name} is of another transform than {self.transform}; "
                    "build the module with the transform that it was saved with"
                )
                return
        super()._load_from_state_dict(state, prefix, *rest)
        for name, exact in self.exact.items():
            getattr(self, name).copy_(exact)

    def extra_repr(self) -> str:
        return f"{self.transform}, tubes={self.tubes}"
