"""What the kernels stand on: LAPACK, cuSOLVER, and the choice between libraries' routines."""
