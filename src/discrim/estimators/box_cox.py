"""Power transformations that bring skewed variables nearer to normal."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..fitted.monotone import BoxCoxFit
from ..preprocessing.box_cox import SpreadLevel
from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError
from .monotone import Monotone


@dataclass(eq=False, repr=False)
class BoxCox(Monotone):
    """((x + shift)^τ - 1) / τ for each column, and ln(x + shift) at τ = 0.

    Where x^τ would be so small or large as to lose digits, x is first divided by its geometric
    mean. That changes no classification.

    Parameters
    ----------
    method
        How τ is chosen, between -5 and 5: by the "likelihood" of normal groups with one variance,
        or as 1 minus the slope of "spread" against level, which needs groups whose medians differ.
    shift
        One number, one for each column, or a mapping by column. x + shift must be positive.
    columns
        Those to transform, by name or number. The others pass through.
    missing
        "raise", or "drop" to fit on the complete rows. Missing values then pass through, and a new
        value that is not positive becomes NaN.

    Attributes
    ----------
    powers_
        Each column's τ; NaN for one that passes through.
    """

    record = BoxCoxFit

    method: str = "likelihood"
    shift: Any = 0.0
    _: KW_ONLY
    columns: Any = None
    missing: str = "raise"

    @property
    def powers_(self) -> Floats:
        return np.array([np.nan if found is None else found.power for found in self.fitted_.each])

    def plot(self, column: Any, ax: Any = None) -> Any:
        """With `method="spread"`, the groups' spreads against their levels. Gives the axes."""
        found = self.fitted_.each[self.fitted_.columns.number_of(column, "plot")]
        if found is None or not len(found.levels):
            raise DiscrimError(f'There is no plot: fit column {column!r} with method="spread".')
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        slope = SpreadLevel(found.levels, found.spreads).slope
        ax.plot(found.levels, found.spreads, "o", color="#0072b2")
        if np.isfinite(slope):
            ax.axline((found.levels.mean(), found.spreads.mean()), slope=slope, color="#d55e00")
        ax.set(xlabel="ln median", ylabel="ln interquartile range")
        ax.set_title(f"{column}: slope {slope:.2f}, power {found.power:.2f}", parse_math=False)
        return ax
