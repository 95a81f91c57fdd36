"""Numbers for the categories of a column, from their counts in each class."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..inference.anova import standardized_residuals
from ..runtime.arrays import Floats
from ..runtime.errors import listing
from .ranks import mid_ranks


class Coding(NamedTuple):
    """One number for each category. Categories are compared as text: 1, 1.0 and "1" are equal."""

    kind: str  # "binary", "ordinal" or "nominal"
    categories: list[str]
    values: Floats
    mean: float  # over the fitted rows; what an unseen category gets

    def __str__(self) -> str:
        pairs = map("{!r} = {:.4g}".format, self.categories, self.values)
        return f"{self.kind}: {listing(pairs, 20)}"

    def names(self, column: Any) -> list[Any]:
        return [column]

    def numbers(self) -> Floats:
        """A row for each category, and then one for those that are unseen."""
        return np.append(self.values, self.mean)[:, None]

    def keeping(self, outputs: Sequence[int]) -> "Coding":
        return self


class Indicators(NamedTuple):
    """A column of 0 and 1 for each category but the first, which is the reference."""

    categories: list[str]
    shares: Floats  # of the fitted rows; what an unseen category gets
    indicated: list[int]  # the categories that have a column

    @property
    def kind(self) -> str:
        return "indicators"

    def __str__(self) -> str:
        names = listing((repr(self.categories[i]) for i in self.indicated), 20)
        return f"indicators of {names}, against {self.categories[0]!r}"

    def names(self, column: Any) -> list[Any]:
        return [f"{column}={self.categories[i]}" for i in self.indicated]

    def numbers(self) -> Floats:
        """A row for each category, and then one for those that are unseen."""
        places = np.arange(len(self.shares) + 1)[:, None]
        seen = np.append(self.shares > 0, False)[:, None]
        return np.where(seen, places == self.indicated, self.shares[self.indicated])

    def keeping(self, outputs: Sequence[int]) -> "Indicators":
        return self._replace(indicated=[self.indicated[i] for i in outputs])


def coding(categories: list[str], counts: Floats, ordered: bool) -> Coding:
    """`counts` is categories x classes. An ordered category keeps its rank even if it is unseen."""
    sizes = counts.sum(axis=1)
    if not ordered:
        categories = [name for name, size in zip(categories, sizes, strict=True) if size]
        counts, sizes = counts[sizes > 0], sizes[sizes > 0]
    if len(categories) <= 2:
        kind, values = "binary", np.arange(len(categories), dtype=float)
    elif ordered:
        kind, values = "ordinal", mid_ranks(sizes)
    else:
        kind, values = "nominal", lancaster_fisher(counts[:, counts.any(axis=0)])
    return Coding(kind, categories, values, float(np.average(values, weights=sizes)))


def indicators(categories: list[str], sizes: Floats) -> Indicators:
    return Indicators(categories, sizes / sizes.sum(), list(range(1, len(categories))))


def lancaster_fisher(counts: Floats) -> Floats:
    """The scores of mean 0 and variance 1 that separate the classes best.

    They are the first canonical function of the indicators. The first class gets a negative mean.
    """
    shares = counts / counts.sum()
    left, correlations, right = np.linalg.svd(standardized_residuals(shares), full_matrices=False)
    if correlations[0] < 1e-12:
        return np.zeros(len(counts))
    first = right[0, np.abs(right[0]) > 1e-8][0]
    return np.asarray(-np.sign(first) * left[:, 0] / np.sqrt(shares.sum(axis=1)))
