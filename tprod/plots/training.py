"""Figures of networks in training."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

if TYPE_CHECKING:
    from tprod.nn import History, Propagation


def learning_figure(histories: Mapping[str, "History"], score: str = "accuracy") -> Figure:
    """Each run's training loss and validation score, with a dot at the epoch that was kept."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    for name, history in histories.items():
        marker = "." * (len(history.epochs) < 40)
        (line,) = losses.plot(history.epochs, history.losses, marker=marker, label=name)
        scores.plot(history.epochs, history.scores, marker=marker, color=line.get_color())
        scores.plot(history.best_epoch, history.best_score, "o", color=line.get_color())
    scores.plot([], "o", color="grey", label="the epoch that was kept")
    scores.legend()
    for plot, label in ((losses, "Training loss"), (scores, f"Validation {score}")):
        plot.set(xlabel="Epoch", ylabel=label)
        plot.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        plot.grid(alpha=0.3)
    for text in losses.legend().get_texts():
        text.set_parse_math(False)
    return figure


def propagation_figure(propagations: Mapping[str, "Propagation"]) -> Figure:
    """Activation and gradient norms through the layers, as from `tprod.nn.compare_blocks()`."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    forth, back = figure.subplots(1, 2, sharey=True)
    for name, (activations, gradients) in propagations.items():
        forth.semilogy(activations, label=name)
        back.semilogy(gradients)
    forth.set(title="Activations, relative to the input", xlabel="Layer", ylabel="Norm")
    back.set(title="Gradients, relative to the output's", xlabel="Layer")
    for plot in (forth, back):
        plot.grid(alpha=0.3)
    for text in forth.legend().get_texts():
        text.set_parse_math(False)
    return figure
