"""The sizes and the means of the classes: the parts of a scatter that need no cross-products."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..runtime.arrays import Array, namespace, record, to_device, total
from ..runtime.dtypes import widest_float
from ..runtime.special_functions import at_least
from ..runtime.tracing import detach, is_traced


@record
class ClassSizes:
    """How large each class is. `Scatter` describes the fields."""

    weights: Array
    rows: Array
    effective_rows: Array
    fractional: Array

    @property
    def n_classes(self) -> int:
        return int(self.weights.shape[-1])

    @property
    def present(self) -> Array:
        """Which classes have any rows."""
        return self.weights > 0

    @property
    def shares(self) -> Array:
        return divide(self.weights, total(self.weights))

    @property
    def sizes(self) -> Array:
        """How many cases each class counts for in tests."""
        return namespace(self.weights).where(self.fractional > 0, self.effective_rows, self.weights)


@record
class ClassMeans(ClassSizes):
    """Where each class lies, and how precisely that is known. `Scatter` describes the fields."""

    anchors: Array
    offsets: Array
    resolution: Array
    precision: Array
    status: Array

    @property
    def n_columns(self) -> int:
        return int(self.anchors.shape[-1])

    @property
    def means(self) -> Array:
        return self.anchors + self.offsets

    def means_from(self, origin: Array) -> Array:
        """m_k - origin, with no loss of digits; 0 for an empty class."""
        gaps = (self.anchors - origin) + self.offsets
        return namespace(gaps).where(self.present[:, None], gaps, 0.0)

    def origin(self) -> Array:
        """The point within the range of the class means that lies nearest to zero.

        It is no larger than any class's values, so subtracting it from a row loses no more than
        the row's own rounding did. The grand mean would, if one class lay far from the rest.
        """
        xp, present = namespace(self.anchors), self.present[:, None]
        means = detach(self.means)
        lowest = xp.min(xp.where(present, means, xp.inf), axis=0)
        highest = xp.max(xp.where(present, means, -xp.inf), axis=0)
        return xp.where(highest < 0, highest, xp.where(lowest > 0, lowest, 0.0))

    def deviations(self) -> Array:
        """m_k - m, the class means minus the grand mean; 0 for an empty class."""
        gaps = self.means_from(self.origin())
        return namespace(gaps).where(self.present[:, None], gaps - self.shares @ gaps, 0.0)

    def to_host(self) -> Self:
        return self.to_device(np.empty(0))

    def to_device(self, like: Array) -> Self:
        """In the library and on the device of `like`, keeping the digits of the means."""
        xp, dtype = namespace(like), widest_float(like)
        arrays = {name: x for name, x in vars(self).items() if not isinstance(x, bool)}
        moved = {name: to_device(x, like, dtype) for name, x in arrays.items()}
        narrowed = xp.finfo(dtype).bits < namespace(self.anchors).finfo(self.anchors.dtype).bits
        if narrowed and not is_traced(moved["anchors"]):
            lost = self.anchors - to_device(moved["anchors"], self.anchors)
            moved["offsets"] = to_device(self.offsets + lost, like, dtype)
        moved["status"] = to_device(self.status, like, xp.int32)
        moved["precision"] = at_least(moved["precision"], float(xp.finfo(dtype).eps))
        return replace(self, **moved)


def divide(top: Array, bottom: Array) -> Array:
    """top / bottom, where top is 0 whenever bottom is 0. The gradient stays finite."""
    return top / namespace(bottom).where(bottom > 0, bottom, 1.0)


def effective_size(squared_shares: Array) -> Array:
    """(Σ w)² / Σ w², from Σ (w / Σ w)². It is 0 for no rows."""
    xp = namespace(squared_shares)  # CuPy's `sign` would wait for the device
    return detach(divide(xp.astype(squared_shares > 0, squared_shares.dtype), squared_shares))
