"""Figures. Each function returns a Matplotlib figure, and none needs a screen."""

from tprod.plots.reconstruction import reconstruction_figure
from tprod.plots.saving import check_figure_path, save_figure

__all__ = ["check_figure_path", "reconstruction_figure", "save_figure"]
