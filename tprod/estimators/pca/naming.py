"""A tensor PCA of a longitudinal study, as tables with the study's own names."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tprod.arrays import Array

if TYPE_CHECKING:
    import pandas as pd


class Components(NamedTuple):
    """Tables with a column for each component, PC1 first.

    A subject, less the mean, is about the sum of score × loadings ⊗ course over the components.
    """

    scores: "pd.DataFrame"
    """A row for each subject."""
    loadings: "pd.DataFrame"
    """A row for each feature. Each column has unit length."""
    courses: "pd.DataFrame"
    """A row for each time: the row of M that the component belongs to, at unit length."""
    explained: "pd.Series"
    """Each component's share of the variance."""


def named(study: Any, scores: Array, loadings: Array, courses: Array, shares: Array) -> Components:
    """`loadings` and `courses` have a row for each component."""
    import pandas as pd

    names = [f"PC{number}" for number in range(1, len(shares) + 1)]
    return Components(
        pd.DataFrame(np.asarray(scores), study.subjects, names),
        pd.DataFrame(loadings.T, study.features, names),
        pd.DataFrame(courses.T, study.times, names),
        pd.Series(shares, names, name="explained"),
    )
