"""Training in several processes, as torchrun starts them."""

import contextlib
import gc
import os
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from tprod.arrays.devices import torch_device


def rank_and_count() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


@contextlib.contextmanager
def joined(device: str) -> Iterator[str]:
    """Join torchrun's other processes, if there are any. Yields this one's device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield device
        return
    place = torch_device(f"cuda:{os.environ['LOCAL_RANK']}" if device == "cuda" else device)
    if place.type == "cuda":
        torch.cuda.set_device(place)
    distributed.init_process_group("nccl" if place.type == "cuda" else "gloo")
    yield str(place)
    # After an error the others may be waiting for this process, so torchrun is left to end them.
    distributed.barrier()
    gc.collect()  # A wrapper that still held the group would keep its threads running at exit.
    distributed.destroy_process_group()


class _Share(nn.Module):
    """This process's part of the mean loss of a batch, times the number of processes."""

    def __init__(self, model: nn.Module, loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, *batch: Tensor) -> Tensor:
        rank, count = rank_and_count()
        own = [part[rank::count] for part in batch]
        if not len(own[0]):  # Each process must still take part in the backward pass.
            return 0 * self.loss(*(part[:1] for part in batch))
        return self.loss(*own) * (count * len(own[0]) / len(batch[0]))


def shared_out(model: nn.Module, loss: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A loss whose gradient is that of the whole batch, of which each process works on a part."""
    return DistributedDataParallel(_Share(model, loss), find_unused_parameters=True)


def mean_over_processes(value: Tensor) -> Tensor:
    count = rank_and_count()[1]
    if count > 1:
        distributed.all_reduce(value := value.clone())
    return value / count
