from ..runtime.arrays import Array, device, namespace
from ..runtime.dtypes import widest_integer
from .score_function import Output, ScoreFunction


def blank_output(n: int, function: ScoreFunction, output: Output, like: Array) -> Array:
    """Room for the results of n rows, on the device of `like`. Floats have its dtype."""
    shape = (n,) if output in (Output.LABEL, Output.LOG_ODDS) else (n, function.bias.shape[0])
    dtype = widest_integer(like) if output is Output.LABEL else like.dtype
    return namespace(like).empty(shape, dtype=dtype, device=device(like))
