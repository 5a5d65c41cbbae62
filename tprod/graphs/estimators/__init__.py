"""The estimators on dynamic graphs."""

import tprod.nn  # noqa: F401  (Without torch, it says what to install.)
