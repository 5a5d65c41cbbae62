"""The one training loop."""

import contextlib
import dataclasses
import math
import os
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tprod.arrays import to_numpy
from tprod.arrays.progress import Progress
from tprod.arrays.splits import validation_split as validation_split
from tprod.io.atomic import check_destination
from tprod.io.models import require_like
from tprod.nn.training import processes, saving
from tprod.nn.training.recipe import Recipe
from tprod.nn.training.steps import Step

Data = Sequence[Tensor]

# Reading the loss makes a device wait, so it is not done after every step.
_STEPS_BETWEEN_CHECKS = 200


class DivergedError(ValueError):
    """The loss is no longer a finite number."""


@dataclass
class History:
    """One entry in each list for each validation. Epochs count from 1."""

    epochs: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """The mean training loss of that epoch."""
    scores: list[float] = field(default_factory=list)
    best_epoch: int = 0
    seconds: float = 0.0

    @property
    def best_score(self) -> float:
        return self.scores[self.epochs.index(self.best_epoch)]

    @classmethod
    def from_saved(cls, saved: Any) -> Self:
        """Undo `dataclasses.asdict`, for a history from a file."""
        count = len(saved["epochs"])
        lists = {"epochs": [int] * count, "losses": [float] * count, "scores": [float] * count}
        best = set(saved["epochs"]) or 0
        require_like("history", saved, {**lists, "best_epoch": best, "seconds": int | float})
        return cls(**saved)


@contextlib.contextmanager
def tracking_gradients() -> Iterator[None]:
    """Undo the caller's `torch.no_grad` and `torch.inference_mode`, in a block or a function.

    A `fit` builds its network within this too, since tensors from inference mode cannot learn.
    """
    with torch.inference_mode(False), torch.enable_grad():
        yield


@tracking_gradients()
def train(
    model: nn.Module,
    loss: Callable[..., Tensor],
    data: Data | Callable[[torch.Generator], Data],
    recipe: Recipe,
    score: Callable[[], Tensor | float] | None = None,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    identity: str = "",
    progress: Progress | None = None,
    capture: bool = False,
) -> History:
    """Train `model`, and leave it in evaluation mode with the weights that scored best.

    Within a process group, every process must pass the same data. Each takes its part of each
    batch, whose `loss` must be a mean over samples.

    Args:
        loss: Takes a batch of each tensor in `data`, and gives a scalar.
        data: Tensors with samples first, which are shuffled together; or a function that draws
            each epoch's tensors from a generator.
        score: Gives the validation score, where higher is better. An ensemble whose parameters
            all have the members on their first axis can give one for each member, and each member
            then keeps its own best epoch. Without `score` the last weights are kept.
        checkpoint: A file that is replaced whole after each validation. If it exists, training
            goes on from it to the result that an unbroken run would reach.
        identity: Whatever else decides the result. A checkpoint is refused if this, the recipe,
            the model's description or the data differs.
        progress: Gets the number of epochs done, and their total.
        capture: As in `Step`.
    """
    if any(parameter.is_inference() for parameter in model.parameters()):
        raise ValueError(
            "model was built within torch.inference_mode(), so its weights cannot learn; "
            "build it outside"
        )
    rank, count = processes.rank_and_count()
    if count > 1 and recipe.batch_size is not None:
        loss, capture = processes.shared_out(model, loss), False
    run = _Run(model, recipe)
    step, draw = Step(loss, run.optimizer, capture), data if callable(data) else lambda _: data
    if checkpoint is not None:
        run.resume(Path(checkpoint), _fingerprint(model, recipe, identity, draw(run.generator(0))))
    with torch.random.fork_rng([run.device] if run.device.type == "cuda" else []):
        while run.done < recipe.epochs and not run.is_stalled:
            start = time.perf_counter()
            if progress is not None:
                progress(run.done, recipe.epochs)
            mean_loss = run.epoch(step, draw)
            is_validated = (run.done - 1) % recipe.validate_every == 0 or run.done == recipe.epochs
            if is_validated:
                run.validate(mean_loss, score)
            run.history.seconds += time.perf_counter() - start
            if is_validated and checkpoint is not None and rank == 0:
                run.save(Path(checkpoint))
    model.load_state_dict(run.best)
    model.eval()
    return run.history


def _fingerprint(model: nn.Module, recipe: Recipe, identity: str, data: Data) -> int:
    shapes = [(name, tuple(x.shape), x.dtype) for name, x in model.state_dict().items()]
    checksum = zlib.crc32(repr((model, shapes, recipe, identity)).encode())
    for tensor in data:
        checksum = zlib.crc32(to_numpy(tensor.contiguous().view(torch.uint8)).data, checksum)
    return checksum


class _Run:
    """All that a checkpoint holds. Each epoch's randomness depends on its number alone."""

    def __init__(self, model: nn.Module, recipe: Recipe) -> None:
        self.model, self.recipe = model, recipe
        self.optimizer = recipe.build_optimizer(model.parameters())
        self.device = next(model.parameters()).device
        self.done, self.stale, self.fingerprint = 0, 0, 0
        self.history = History()
        self.best: dict[str, Tensor] = {}
        self.best_scores = torch.tensor(-math.inf, dtype=torch.float64)

    @property
    def is_stalled(self) -> bool:
        return self.stale >= (self.recipe.patience or math.inf)

    def generator(self, epoch: int) -> torch.Generator:
        """Nothing is shared with the generator that `seed` itself would give."""
        seed = np.random.SeedSequence([self.recipe.seed, epoch, 1]).generate_state(1)
        return torch.Generator().manual_seed(int(seed[0]))

    def epoch(self, step: Step, draw: Callable[[torch.Generator], Data]) -> float:
        generator = self.generator(self.done)
        # Dropout and its like draw from the device's own generator, which `train` restores.
        is_cuda = self.device.type == "cuda"
        own = (
            torch.cuda.default_generators[self.device.index] if is_cuda else torch.default_generator
        )
        own.manual_seed(generator.initial_seed() + 1 + processes.rank_and_count()[0])
        self.model.train()
        data, size = draw(generator), self.recipe.batch_size
        data = [x.clone() if x.is_inference() else x for x in data]  # Autograd cannot keep those.
        orders: Sequence[Tensor | None] = [None]
        if size is not None:
            if len({len(x) for x in data}) != 1 or not len(data[0]):
                raise ValueError(
                    f"data has tensors of {[len(x) for x in data]} samples; "
                    "they must have the same number, and at least one"
                )
            orders = (
                torch.randperm(len(data[0]), generator=generator).to(data[0].device).split(size)
            )
        losses: list[Tensor] = []
        for order in orders:
            self._set_rate((self.done + (len(losses) + 0.5) / len(orders)) / self.recipe.epochs)
            losses.append(step(*(data if order is None else (x[order] for x in data))))
            if len(losses) % _STEPS_BETWEEN_CHECKS == 0:
                self._require_finite(float(processes.mean_over_processes(losses[-1])))
        mean = self._require_finite(
            float(processes.mean_over_processes(torch.stack(losses).mean()))
        )
        self.done += 1
        return mean

    def _set_rate(self, share: float) -> None:
        group, rate = self.optimizer.param_groups[0], self.recipe.rate_at(share)
        if not isinstance(group["lr"], Tensor):
            group["lr"] = rate
        elif self.recipe.schedule != "constant":
            group["lr"].fill_(rate)

    def _require_finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise DivergedError(
                f"the loss became {loss} in epoch {self.done + 1}; lower the learning rate from "
                f"{self.recipe.learning_rate:g}, and check that the data is finite and scaled"
            )
        return loss

    @torch.no_grad()
    def validate(self, loss: float, score: Callable[[], Tensor | float] | None) -> None:
        self.model.eval()
        self._require_finite(float(sum((p * 0).sum() for p in self.model.parameters())))
        scores = torch.as_tensor(math.nan if score is None else score(), dtype=torch.float64).cpu()
        ranked = scores.nan_to_num(-math.inf, math.inf, -math.inf)
        is_best = ranked >= self.best_scores  # Of equal scores, the later has trained longer.
        self.stale = 0 if score is None or (ranked > self.best_scores).any() else self.stale + 1
        if is_best.all():
            self.best = {name: x.clone() for name, x in self.model.state_dict().items()}
        elif is_best.any():
            members = is_best.nonzero()[:, 0].to(self.device)
            for name, parameter in self.model.named_parameters():
                self.best[name][members] = parameter[members]
        self.best_scores = torch.maximum(ranked, self.best_scores)
        self.history.epochs.append(self.done)
        self.history.losses.append(loss)
        self.history.scores.append(float(scores.mean()))
        if is_best.any():
            self.history.best_epoch = self.done

    def save(self, path: Path) -> None:
        state = {
            "fingerprint": self.fingerprint,
            "counts": (self.done, self.stale),
            "history": dataclasses.asdict(self.history),
            "weights": self.model.state_dict(),
            "best": (self.best, self.best_scores),
            "optimizer": list(self.optimizer.state_dict()["state"].items()),
        }
        saving.save(path, "Checkpoint", state)

    def resume(self, path: Path, fingerprint: int) -> None:
        self.fingerprint = fingerprint
        check_destination(path)
        if not path.exists():
            return
        state: dict[str, Any]
        with saving.loading(path, "Checkpoint", self.device) as state:
            if state["fingerprint"] != fingerprint:
                raise ValueError(
                    "it is from a run with other data or settings; repeat those, or name a new file"
                )
            self._check_saved(state)
            self.model.load_state_dict(state["weights"])
            (group,) = self.optimizer.state_dict()["param_groups"]
            self.optimizer.load_state_dict(
                {"state": dict(state["optimizer"]), "param_groups": [group]}
            )
            self.done, self.stale = state["counts"]
            self.best, self.best_scores = state["best"][0], state["best"][1].cpu()
            self.history = History.from_saved(state["history"])

    def _check_saved(self, state: dict[str, Any]) -> None:
        """torch takes an optimiser's state on trust, and its fused kernels would write past it."""
        weights, trained = self.model.state_dict(), self.optimizer.param_groups[0]["params"]
        require_like("counts", state["counts"], (range(1, self.recipe.epochs + 1), int))
        require_like("weights", state["weights"], weights)
        best, scores = state["best"]
        members = (len(next(self.model.parameters())),) if scores.numel() > 1 else scores.shape
        require_like("best", (best, scores), (weights, torch.empty(members, dtype=torch.float64)))
        for index, own in state["optimizer"]:
            require_like("an index of the optimizer", index, range(len(trained)))
            expected: dict[str, Any] = {"momentum_buffer": trained[index]}
            if self.recipe.optimizer == "adamw":
                expected = dict.fromkeys(["exp_avg", "exp_avg_sq"], trained[index])
                expected["step"] = own["step"].new_empty(())
            require_like(f"optimizer[{index}]", own, expected)
