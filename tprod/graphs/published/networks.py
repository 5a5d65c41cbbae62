"""Networks that score pairs or nodes.

Each turns items into rows of tensors once, with `inputs`, and rows into logits of shape
(members, classes − 1, rows). The logits are relative to the first class, so two classes take one.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from tprod.arrays import Array
from tprod.graphs.dynamic import DynamicGraph
from tprod.graphs.sampling import Items
from tprod.nn.graph_filters.operators import SparseMatrix
from tprod.nn.tubes import TubeTransform
from tprod.transforms import TransformLike

EDGE_LIFE, WIDTH = 10, 6


class Network(nn.Module):
    def inputs(self, window: Array, items: Items) -> list[Tensor]:
        """Rows for `items`, from what is known in `window`."""
        raise NotImplementedError

    def _beside_weights(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(next(self.parameters()).device)


def propagated(graph: DynamicGraph, transform: TransformLike) -> Array:
    """The published Ĉₜ X̂ₜ, as (windows, nodes, features)."""
    tubes = TubeTransform(transform, graph.windows)
    tubes.require_causal()
    M = tubes.exact["analysis"].numpy().astype(np.float32)
    faces = np.tensordot(M, graph.features().transpose(2, 0, 1), 1)
    return graph.adjacency(EDGE_LIFE).times_faces(M, faces)


def _standard_normal(generator: torch.Generator, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape, generator=generator))


class LinearNetwork(Network):
    """The published TM-GCN and GCN: [Yₜ(i), Yₜ(j)] U with Yₜ = Ĉₜ X̂ₜ W.

    That is linear in the two ends' rows of Ĉ X̂, so W and U are multiplied first, and no embedding
    is formed. Each member is trained with its own class weights.
    """

    def __init__(
        self, faces: Array, ends: int, classes: int, members: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.faces = faces
        self.W = _standard_normal(generator, members, 1, faces.shape[2], WIDTH)
        self.U = _standard_normal(generator, members, ends, WIDTH, classes)

    def inputs(self, window: Array, items: Items) -> list[Tensor]:
        return [self._beside_weights(np.hstack([self.faces[window, x] for x in items.ends]))]

    def forward(self, rows: Tensor) -> Tensor:
        weights = (self.W @ (self.U[..., 1:] - self.U[..., :1])).flatten(1, 2).mT
        return (weights.flatten(0, 1) @ rows.T).unflatten(0, weights.shape[:2])


class EmbeddingNetwork(Network):
    """The published head on any `encoder`, which gives (windows, width, nodes) up to a window.

    Nodes are scored, and a pair adds up its two ends' scores.
    """

    def __init__(
        self,
        encoder: Callable[[int], Tensor],
        nodes: int,
        ends: int,
        classes: int,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.encoder, self.nodes = encoder, nodes
        self.U = _standard_normal(generator, classes, ends, WIDTH)

    def inputs(self, window: Array, items: Items) -> list[Tensor]:
        ends = items.ends
        places = [
            (window.astype(np.int64) * len(ends) + i) * self.nodes + x for i, x in enumerate(ends)
        ]
        return [self._beside_weights(np.column_stack(places))]

    def forward(self, places: Tensor) -> Tensor:
        return self.over(places)()

    def over(self, places: Tensor) -> Callable[[], Tensor]:
        """The logits of fixed rows as a function, in which one sparse product does the adding."""
        count, ends = places.shape
        windows = int(places.max()) // (ends * self.nodes) + 1
        entries = (
            np.ones(count * ends, np.float32),
            places.cpu().numpy().ravel(),
            np.arange(count + 1) * ends,
        )
        adding = SparseMatrix(scipy.sparse.csr_array(entries, (count, windows * ends * self.nodes)))
        adding = adding.to(places.device)

        def logits() -> Tensor:
            scores = (self.U[1:] - self.U[:1])[:, None] @ self.encoder(windows)
            return adding(scores.flatten(1).T).T[None]

        return logits
