"""Kernels: methods that work on a stack of matrices, of shape (faces, rows, columns).

Each is written once for NumPy and torch. `tprod.runtime.schedule` decides how it runs, and
`routines` which library's routine does each step.
"""
