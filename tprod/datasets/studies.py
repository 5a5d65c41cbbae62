"""A longitudinal study: the same features of the same subjects at several times."""

import dataclasses
from typing import TYPE_CHECKING, Self

import numpy as np

from tprod.arrays import Array, require_count
from tprod.io.loaded import abridge

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """Measurements as subjects × features × times, with the names along each axis."""

    X: Array = dataclasses.field(repr=False)
    """NaN where a visit was missed, or a cell was empty."""
    subjects: "pd.Index"
    features: "pd.Index"
    times: "pd.Index"
    labels: "pd.DataFrame" = dataclasses.field(repr=False)
    """A row for each subject, with the columns that never change within one, such as a group."""
    notes: list[str]
    """What was left out or taken for missing."""

    @property
    def missed_visits(self) -> int:
        return int(np.isnan(self.X).all(axis=1).sum())

    def label(self, name: str) -> "pd.Series":
        """A column of `labels`, whose name may be in any letter case."""
        from tprod.io.tables.reading import column_named

        try:
            return self.labels.iloc[:, column_named(list(self.labels), name)]
        except ValueError:
            others = abridge(list(self.labels), 12) or "none"
            raise ValueError(
                f"{name!r} is no column with one value for each subject; such columns are: {others}"
            ) from None

    def logged(self) -> Self:
        """The logarithms to base 2, as suit abundances and concentrations.

        If there are zeros, half of the smallest positive value is first added to all.
        """
        lowest = np.nanmin(self.X, axis=(0, 2))
        if (lowest < 0).any():
            name = self.features[(lowest < 0).argmax()]
            raise ValueError(f"{name} has negative values, which have no logarithm")
        offset = 0 if lowest.all() else self.X[self.X > 0].min(initial=np.nanmax(self.X) or 2) / 2
        return dataclasses.replace(self, X=np.log2(self.X + offset))

    def from_baseline(self, visits: int = 1) -> Self:
        """Each subject's change from their own mean over the first `visits` times."""
        if require_count("visits", visits) >= len(self.times):
            raise ValueError(f"a baseline of {visits} visits leaves none of {len(self.times)}")
        first = self.X[..., :visits]
        counts = np.isfinite(first).sum(axis=2, keepdims=True)
        if (lacks := (counts[..., 0] == 0) & np.isfinite(self.X).any(axis=2)).any():
            subject, feature = np.argwhere(lacks)[0]
            raise ValueError(
                f"subject {self.subjects[subject]} has no {self.features[feature]} in the first "
                f"{visits} of the visits; take a longer baseline, or leave the subject out"
            )
        baseline = np.nansum(first, axis=2, keepdims=True) / counts.clip(min=1)
        return dataclasses.replace(self, X=self.X - baseline)

    def standardized(self) -> Self:
        """Each feature at mean 0 and variance 1 over all visits, as suits different units."""
        centred = self.X - np.nanmean(self.X, axis=(0, 2), keepdims=True)
        spread = np.nanstd(centred, axis=(0, 2), keepdims=True)
        varies = (np.nanmax(self.X, axis=(0, 2)) > np.nanmin(self.X, axis=(0, 2)))[:, None]
        return dataclasses.replace(self, X=centred / np.where(varies, spread, np.inf))
