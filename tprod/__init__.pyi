from . import transforms as transforms
from .algebra.circulant import bcirc as bcirc
from .algebra.circulant import fold as fold
from .algebra.circulant import unfold as unfold
from .algebra.inverses import inv as inv
from .algebra.inverses import lstsq as lstsq
from .algebra.inverses import pinv as pinv
from .algebra.inverses import solve as solve
from .algebra.mtensor import MTensor as MTensor
from .algebra.norms import multirank as multirank
from .algebra.norms import norm as norm
from .algebra.norms import svdvals as svdvals
from .algebra.norms import tubal_rank as tubal_rank
from .algebra.products import eye as eye
from .algebra.products import facewise_product as facewise_product
from .algebra.products import matmul as matmul
from .algebra.products import mode3_product as mode3_product
from .algebra.products import transpose as transpose
from .decompositions.exact import svd as svd
from .decompositions.qr_eigh import eigh as eigh
from .decompositions.qr_eigh import qr as qr
from .decompositions.randomized import randomized_svd as randomized_svd
from .decompositions.result import TSVD as TSVD
from .decompositions.sketching import expected_error_bound as expected_error_bound
from .decompositions.sketching import gaussian_tensor as gaussian_tensor

__version__: str
