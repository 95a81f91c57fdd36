"""numba.cuda kernels, for any array that has a `__cuda_array_interface__`.

Sizes are arguments, so one compiled kernel serves every shape. No kernel adds atomically, so every
run gives the same bits. Each module states what should bound its time; no card has measured that.

The busiest loops use `while` and unsigned indices. With `range` and signed ones, numba's tests of
the count and of the sign took more instructions than the arithmetic.
"""
