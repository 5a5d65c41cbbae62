"""Running a kernel on the faces of a user's tensor, within a memory budget."""

import math
from collections.abc import Callable

import numpy as np

from tprod.arrays import Array, cast, convert_like, require_finite
from tprod.facewise.scaling import NonFiniteFaceError
from tprod.runtime.kernels import Kernel, Stacks
from tprod.runtime.schedule import OnDemand, map_faces
from tprod.runtime.threads import thread_count
from tprod.transforms import blocks
from tprod.transforms.domain import Domain

# Faces and workspaces together, in units of the tensor's size.
_MEMORY_BUDGET = 1.42
# Smaller tensors are not worth saving memory on.
_BUDGET_FROM_BYTES = 2**21
# Making faces one by one reads the tensor once for each.
_MOST_ON_DEMAND = 8


class NamingNonFinite:
    """Turns a kernel's complaint about a face into one about the user's own tensors."""

    def __init__(self, tensors: dict[str, Callable[[], Array]]) -> None:
        self.tensors = tensors

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is NonFiniteFaceError:
            for name, tensor in self.tensors.items():
                require_finite(name, tensor())
            raise ValueError(
                "the transformed values are too large for this precision; "
                "scale the data down, or use float64"
            ) from None


@np.errstate(all="ignore")
def map_tensor(kernel: Kernel, domain: Domain, tensor: Array, *per_face: Array) -> Stacks:
    """`map_faces` over `tensor`'s faces, and over NumPy arrays with an entry for each face."""
    faces, most_at_once = None, None
    is_large = isinstance(tensor, np.ndarray) and (
        tensor.size * domain.dtype.itemsize >= _BUDGET_FROM_BYTES
    )
    if is_large and kernel.workspace is not None:
        workspace = kernel.workspace(*tensor.shape[:2], **kernel.settings)
        if workspace is not None:
            faces, most_at_once = _within_budget(domain, tensor, workspace)
    return map_faces(
        kernel,
        domain.to_faces(tensor) if faces is None else faces,
        *(convert_like(values, tensor) for values in per_face),
        real=domain.real_faces,
        most_at_once=most_at_once,
    )


def _within_budget(domain: Domain, tensor: Array, workspace: float) -> tuple[OnDemand | None, int]:
    """Faces made on demand if storing them would leave threads idle, and how many to work on."""
    entries = math.prod(domain.tubes)
    budget = _MEMORY_BUDGET * entries * domain.dtype.itemsize / domain.face_dtype.itemsize
    if_stored = int((budget - domain.count) / workspace)
    if if_stored >= min(thread_count(), domain.count) or domain.count > _MOST_ON_DEMAND:
        return None, max(1, if_stored)
    return _on_demand(domain, tensor), max(1, int(budget / (1 + workspace)))


def _on_demand(domain: Domain, tensor: Array) -> OnDemand:
    rows, columns = tensor.shape[:2]
    entries = math.prod(domain.tubes)
    if blocks.is_column_major(tensor):
        transposed = _on_demand(domain, tensor.swapaxes(0, 1))
        return OnDemand(lambda c: transposed[c].mT, (domain.count, rows, columns), transposed.dtype)
    analysis = domain.codec.encode(np.eye(entries, dtype=domain.dtype))

    def make(chunk: slice) -> Array:
        weights = analysis[chunk]
        if entries == 1 and abs(weights[0, 0] - 1) < 1e-15 and tensor.dtype == domain.dtype:
            return tensor.reshape(1, rows, columns)
        if domain.dtype.kind == "f" and not weights.imag.any():
            weights = weights.real
        faces = np.empty((len(weights), rows * columns), weights.dtype)
        # A complex face of real tubes is two real columns side by side.
        as_columns = weights.astype(faces.dtype)[..., None].view(domain.dtype)
        for block in blocks.tube_blocks(rows, columns, 2**13):
            tubes = cast(tensor[block[:2]], domain.dtype).reshape(-1, entries)
            np.matmul(tubes, as_columns, out=faces[:, block[2], None].view(domain.dtype))
        return faces.reshape(-1, rows, columns)

    return OnDemand(make, (domain.count, rows, columns), domain.face_dtype)
