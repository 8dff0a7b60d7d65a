"""Arrays in, arrays out: numba kernels, with no I/O and no clock."""
