"""Work on stacks of matrices, of shape (faces, rows, columns).

Kernels are written once against the array API. `schedule` decides how they run, and `primitives`
which routine does each step.
"""
