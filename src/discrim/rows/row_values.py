"""Codes and weights: one for each row, and valid."""

from typing import Any

import numpy as np

from ..runtime.arrays import Array, device, is_foreign, namespace, to_host
from ..runtime.dtypes import widest_integer
from ..runtime.errors import Checks, DiscrimError, Status, first
from ..runtime.tracing import both_hold
from .table import Table


def per_row(name: str, values: Any, table: Table) -> Array:
    """One value a row. Host values stay there until checked, as a device might narrow them."""
    if not is_foreign(values):
        if np.ma.is_masked(values):
            raise DiscrimError(f"{name} has a missing value in row {first(values.mask)}.")
        values = np.asarray(values)
        if values.dtype.kind not in "biuf":
            raise DiscrimError(f"{name} must be numbers, not {values.dtype}.")
    elif table.xp is np:
        values = to_host(values)
    elif namespace(values) is not table.xp or device(values) != device(table.data):
        raise DiscrimError(f"X and {name} must be in one array library and on one device.")
    if values.shape != (table.n,):
        raise DiscrimError(f"X has {table.n} rows, but {name} has shape {tuple(values.shape)}.")
    xp = namespace(values)
    return xp.astype(values, xp.uint8) if values.dtype == xp.bool else values


def check_codes_and_weights(codes: Array, weights: Array | None, k: int, checks: Checks) -> None:
    def explain() -> str:
        row = first(~(from_zero & below_k))
        return f"Row {row} has class code {int(codes[row])}, outside 0 to {k - 1}."

    codes = namespace(codes).astype(codes, widest_integer(codes), copy=False)
    from_zero, below_k = codes >= 0, codes < k
    checks.require(both_hold(from_zero, below_k), Status.BAD_CODE, explain)
    if weights is not None:
        check_weights(weights, checks)


def check_weights(weights: Array, checks: Checks | None = None) -> None:
    def explain() -> str:
        row = first(~(not_negative & finite))
        return f"Weights must be finite and not negative, but row {row} has {float(weights[row])}."

    not_negative, finite = weights >= 0, namespace(weights).isfinite(weights)
    checks = checks or Checks.starting_on(weights)
    checks.require(both_hold(not_negative, finite), Status.BAD_WEIGHT, explain)
