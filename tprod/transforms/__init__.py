"""The maps M that are applied to tubes, and the way between tensors and faces."""

from tprod.transforms.banded import Banded
from tprod.transforms.base import Identity, Transform
from tprod.transforms.cosine import Cosine
from tprod.transforms.domain import Domain
from tprod.transforms.explicit import Matrix
from tprod.transforms.fourier import Fourier
from tprod.transforms.haar import Haar
from tprod.transforms.hosvd import from_data
from tprod.transforms.names import NAMES, TransformLike, domain_for
from tprod.transforms.projected import Projected

__all__ = [
    "NAMES",
    "Banded",
    "Cosine",
    "Domain",
    "Fourier",
    "Haar",
    "Identity",
    "Matrix",
    "Projected",
    "Transform",
    "TransformLike",
    "domain_for",
    "from_data",
]
