"""Writing figures."""

from pathlib import Path

from matplotlib.figure import Figure

from tprod.io.atomic import check_destination, replacing

_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def check_figure_path(path: Path) -> None:
    """Refuse a path that `save_figure` could not write."""
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"cannot draw to {path}: end the name in {', '.join(_SUFFIXES)}")
    check_destination(path)


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write a figure as PNG, PDF, SVG or JPEG, by the suffix, whole or not at all."""
    check_figure_path(Path(path))
    with replacing(path) as draft:
        figure.savefig(draft, dpi=120)
