"""Whether two samples in the same bins differ: by how much, and by more than chance."""

from typing import NamedTuple

import numpy as np

from ..normal.typicality import chi2_tail
from ..preprocessing.histograms import GAPS, NEW
from ..rows.class_means import divide
from ..runtime.arrays import Flags, Floats, numerical


class Limits(NamedTuple):
    """A change must be both large and significant."""

    psi: float  # the least population stability index
    level: float  # of all the tests together


MOVED = Limits(0.1, 0.005)
PLAINLY_DIFFERENT = Limits(1.0, 1e-5)


class Test(NamedTuple):
    """Each array has an entry for each row of the counts."""

    psi: Floats
    p: Floats

    @classmethod
    def of(cls, before: Floats, now: Floats) -> "Test":
        return cls(stability_index(before, now), p_of_one_population(before, now))

    def exceeds(self, limits: Limits, tests: int) -> Flags:
        """With Bonferroni's correction for so many tests."""
        return np.asarray((self.psi >= limits.psi) & (self.p < limits.level / tests))


@numerical
def stability_index(before: Floats, now: Floats) -> Floats:
    """Σ (a - b) ln(a / b) over the bins' shares. It is NaN if either sample is empty.

    An empty bin is given half a case, or the other sample's share if that is less.
    """
    n, m = before.sum(axis=1, keepdims=True), now.sum(axis=1, keepdims=True)
    a = np.where(before > 0, before / n, np.minimum(0.5 / n, now / m))
    b = np.where(now > 0, now / m, np.minimum(0.5 / m, before / n))
    return np.asarray(np.where(a == b, 0, (a - b) * np.log(a / b)).sum(axis=1))


@numerical
def p_of_one_population(before: Floats, now: Floats) -> Floats:
    """The G test of homogeneity. Pearson's would overstate a case in a bin that was empty."""
    observed = np.stack([before, now])
    totals = observed.sum(axis=0)
    expected = observed.sum(axis=2, keepdims=True) * divide(totals, totals.sum(1, keepdims=True))
    terms = np.where(observed > 0, observed * np.log(observed / expected), 0)
    statistic, df = np.maximum(2 * terms.sum(axis=(0, 2)), 0), np.count_nonzero(totals, axis=1) - 1
    # Williams's correction for small samples, taking the bins as equally likely.
    statistic /= 1 + (df + 2) / 6 * (1 / np.maximum(observed.sum(axis=2), 1)).sum(axis=0)
    p = np.ones(len(df))
    for each in np.unique(df[df > 0]):  # for one df, the tail needs no SciPy
        p[df == each] = chi2_tail(statistic[df == each], each)
    return p


def of_share(before: Floats, n: Floats, now: Floats, m: Floats) -> Test:
    """For `before` of n cases, and `now` of m. Only a rise counts."""
    pairs = ((before, n), (now, m))
    psi, p = Test.of(*(np.column_stack([x, np.maximum(size - x, 0)]) for x, size in pairs))
    return Test(psi, np.where(now * n > before * m, p, 1))


class ColumnTests(NamedTuple):
    whole: Test
    unusual: Test  # of the values, leaving out gaps and a bin that holds most of the others
    new: Test  # of the share of new categories

    @classmethod
    def of(cls, before: Floats, now: Floats) -> "ColumnTests":
        """From two sets of the `counts` of `Histograms`."""
        values = before[:, :GAPS]
        others = values <= values.sum(axis=1, keepdims=True) / 2
        n, m = before[:, :NEW].sum(axis=1), now[:, :NEW].sum(axis=1)
        return cls(
            Test.of(before[:, :NEW], now[:, :NEW]),
            Test.of(values * others, now[:, :GAPS] * others),
            # Good and Turing's estimate has up to twice the variance of a plain share.
            of_share(before[:, NEW] / 2, n / 2, now[:, NEW], m),
        )
