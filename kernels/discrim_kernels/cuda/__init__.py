"""numba.cuda kernels for CuPy arrays. They have run in the simulator, and not yet on a GPU."""
