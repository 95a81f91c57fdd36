"""The incomplete gamma and beta functions, which the Array API lacks."""

import sys

import array_api_compat as compat

from .arrays import Array, is_cupy, is_jax, to_device, to_host


def upper_gamma(shape: Array, x: Array) -> Array:
    """The regularized upper incomplete gamma function."""
    if is_jax(x):
        from jax.scipy.special import gammaincc
    elif compat.is_torch_array(x):
        from torch.special import gammaincc
    elif is_cupy(x):
        from cupyx.scipy.special import gammaincc
    else:
        from scipy.special import gammaincc

        return to_device(gammaincc(to_host(shape), to_host(x)), x)
    return gammaincc(shape, x)


def lower_beta(a: Array, b: Array, x: Array) -> Array:
    """The regularized incomplete beta function."""
    if is_jax(x):
        from jax.scipy.special import betainc
    elif compat.is_torch_array(x):
        return _lower_beta_in_torch(a, b, x)
    elif is_cupy(x):
        from cupyx.scipy.special import betainc
    else:
        from scipy.special import betainc

        return to_device(betainc(to_host(a), to_host(b), to_host(x)), x)
    return betainc(a, b, x)


def _lower_beta_in_torch(a: Array, b: Array, x: Array) -> Array:
    """torch has none. This is the continued fraction of DLMF 8.17.22, cut at a fixed length."""
    torch = sys.modules["torch"]
    swap = x > (a + 1) / (a + b + 2)  # beyond this it converges for I(1 - x; b, a) instead
    a, b, x = torch.where(swap, b, a), torch.where(swap, a, b), torch.where(swap, 1 - x, x)
    fraction = torch.ones_like(x)
    for m in range(64, -1, -1):
        fraction = 1 - (a + m) * (a + b + m) / ((a + 2 * m) * (a + 2 * m + 1)) * x / fraction
        fraction = (
            1 + m * (b - m) / ((a + 2 * m - 1) * (a + 2 * m)) * x / fraction if m else fraction
        )
    logs = a * x.log() + b * (-x).log1p() + (a + b).lgamma() - (a + 1).lgamma() - b.lgamma()
    result = logs.exp() / fraction
    return torch.where(swap, 1 - result, result)
