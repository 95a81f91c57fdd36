"""numba kernels for the CPU.

Every kernel is serial and releases the GIL; the caller supplies the threads. numba's own
threading layers would kill a forked child or abort when two threads call at once.
"""
