"""Figures. Each function returns a Matplotlib figure, and none needs a screen."""

from tprod.plots.covariance import vnn_figure
from tprod.plots.faces import accuracy_figure, basis_figure, matches_figure
from tprod.plots.graphs import forecast_figure, memory_figure
from tprod.plots.reconstruction import comparison_figure, reconstruction_figure
from tprod.plots.saving import check_figure_path, save_figure
from tprod.plots.studies import study_figure
from tprod.plots.training import learning_figure, propagation_figure

__all__ = [
    "accuracy_figure",
    "basis_figure",
    "check_figure_path",
    "comparison_figure",
    "forecast_figure",
    "learning_figure",
    "matches_figure",
    "memory_figure",
    "propagation_figure",
    "reconstruction_figure",
    "save_figure",
    "study_figure",
    "vnn_figure",
]
