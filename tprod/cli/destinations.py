"""What is refused of a command's outputs, before any work is spent on them."""

from collections.abc import Sequence
from pathlib import Path

Paths = Sequence[Path | None]


def check(
    sources: Paths,
    *,
    arrays: Paths = (),
    models: Paths = (),
    compressed: Path | None = None,
    table: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Each output needs a place of its own that can be written, and a name that fits its kind."""
    from tprod.io import container, outputs
    from tprod.io.arrays.writing import check_writable

    paths = [path for path in (*arrays, *models, compressed, table, plot) if path]
    outputs.check_outputs(paths, [source for source in sources if source])
    for path in filter(None, arrays):
        check_writable(path)
    for path in filter(None, models):
        from tprod.io.models import KIND

        outputs.check_suffix(path, ".tprod")
        container.check_replaceable(path, KIND)
    if compressed is not None:
        from tprod.compression import header

        outputs.check_suffix(compressed, ".tprod")
        container.check_replaceable(compressed, header.KIND)
    if table is not None:
        outputs.check_suffix(table, ".csv", ".txt")
    if plot is not None:
        from tprod.plots import check_figure_path

        check_figure_path(plot)
