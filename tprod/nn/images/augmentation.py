"""Shifted and mirrored copies of images, cut out only when a batch needs them."""

import torch
from torch import Tensor


class Augmenter:
    """For images (samples, channels, height, width). A shift repeats the pixels at the edge."""

    def __init__(self, planes: Tensor, shift: int, flip: bool) -> None:
        self.shift, self.flip, (_, _, height, width) = shift, flip, planes.shape
        for axis, length in ((2, height), (3, width)):
            sources = torch.arange(-shift, length + shift, device=planes.device)
            planes = planes.index_select(axis, sources.clamp(0, length - 1)) if shift else planes
        self._padded = planes.contiguous()
        # Every run of `width` pixels is a row of this view, so one lookup cuts out a whole batch.
        self._runs = self._padded.flatten().unfold(0, width, 1)
        image, plane, row, _ = self._padded.stride()
        self._strides = torch.tensor([image, row, 1, 0], device=planes.device)
        starts = torch.arange(planes.shape[1])[:, None] * plane + torch.arange(height) * row
        self._starts = starts.to(planes.device)

    def draw(self, generator: torch.Generator) -> list[Tensor]:
        """A row for each image: its index, its two offsets, and whether it is mirrored."""
        count = len(self._padded)
        offsets = torch.randint(2 * self.shift + 1, (count, 2), generator=generator)
        mirrored = torch.randint(1 + self.flip, (count, 1), generator=generator)
        draws = torch.cat([torch.arange(count)[:, None], offsets, mirrored], dim=1)
        return [draws.to(self._padded.device)]

    def images(self, draws: Tensor) -> Tensor:
        if self.shift:
            starts = (draws * self._strides).sum(1)[:, None, None] + self._starts
            batch = self._runs.index_select(0, starts.flatten()).unflatten(0, starts.shape)
        else:
            batch = self._padded.index_select(0, draws[:, 0])
        if not self.flip:
            return batch
        both = torch.cat([batch, batch.flip(-1)])
        return both.index_select(
            0, torch.arange(len(batch), device=batch.device) + len(batch) * draws[:, 3]
        )
