"""Splits of the rows, gathered into rounds whose training sets can come from merging."""

from collections.abc import Iterable, Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.status import DiscrimError, warn
from ..data.labels import by_code

Rows = NDArray[np.intp]


class Round(NamedTuple):
    """Test sets that do not overlap. Each is trained on all other rows, unless `train` is given."""

    tests: list[Rows]
    train: Rows | None = None

    def training_rows(self, test: Rows, n: int) -> Rows:
        return rows_outside([test], n) if self.train is None else self.train

    def parts(self, n: int) -> list[Rows]:
        """The test sets, and then the rows that are only trained on."""
        return [*self.tests, rows_outside(self.tests, n) if self.train is None else self.train]


def rows_outside(parts: Iterable[Rows], n: int) -> Rows:
    outside = np.ones(n, bool)
    for part in parts:
        outside[part] = False
    return np.flatnonzero(outside)


def rounds(cv: Any, X: Any, codes: NDArray[Any], groups: Any, seed: Any) -> Iterator[Round]:
    """`cv` is a number of folds, a share to hold out, a splitter, or (train, test) pairs."""
    from sklearn import model_selection

    n = len(codes)
    if isinstance(cv, Integral):
        check_fold_count(int(cv), n)
        if groups is None:
            return iter([Round(_stratified_folds(codes, int(cv)))])
        cv = model_selection.StratifiedGroupKFold(cv)
    elif isinstance(cv, Real):
        if not 0 < float(cv) < 1:
            raise DiscrimError(f"A holdout share must lie between 0 and 1; got {cv}.")
        if groups is None:
            return iter([Round([_stratified_holdout(codes, float(cv), seed)])])
        cv = model_selection.GroupShuffleSplit(1, test_size=cv, random_state=seed)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise DiscrimError(f'cv must be a count, a share, "loo", a splitter or splits; got {cv!r}.')
    return _gather(cv.split(X, codes, groups) if hasattr(cv, "split") else cv, n)


def check_fold_count(count: int, n: int) -> None:
    if not 2 <= count <= n:
        raise DiscrimError(f"cv must be from 2 to the number of rows (n_samples={n}); got {count}.")


def _stratified_holdout(codes: NDArray[Any], share: float, seed: Any) -> Rows:
    """That share of each class, to the nearest row, but never all of it."""
    rng, held = np.random.default_rng(seed), np.zeros(len(codes), bool)
    for rows in by_code(codes):
        count = min(round(share * len(rows)), len(rows) - 1)
        held[rng.choice(rows, count, replace=False, shuffle=False)] = True
    if not held.any():
        raise DiscrimError(f"A holdout share of {share} leaves no row to test.")
    return np.flatnonzero(held)


def fold_quotas(sizes: Any, count: int) -> NDArray[np.intp]:
    """How many of each class each fold gets, when the classes line up and are dealt out in turn."""
    sizes = np.asarray(sizes)[:, None]
    dealt = np.cumsum(sizes, axis=0) - sizes
    return np.asarray(sizes // count + ((np.arange(count) - dealt) % count < sizes % count))


def _stratified_folds(codes: NDArray[Any], count: int) -> list[Rows]:
    """The folds of scikit-learn's `StratifiedKFold`, which itself takes longer than our fits.

    The classes line up in order of first appearance, and a fold takes consecutive rows of each.
    """
    members = sorted(by_code(codes), key=lambda rows: rows[0])
    folds = np.empty(len(codes), np.min_scalar_type(count))
    for rows, quotas in zip(members, fold_quotas(list(map(len, members)), count), strict=True):
        folds[rows] = np.repeat(np.arange(count), quotas)
    return by_code(folds)


def _gather(splits: Iterable[tuple[Any, Any]], n: int) -> Iterator[Round]:
    tests: list[Rows] = []
    tested, seen = np.zeros(n, bool), 0
    for split in splits:
        train, test = (_row_numbers(rows, n) for rows in split)
        seen += 1
        trained = np.zeros(n, bool)
        trained[train] = True
        if trained[test].any():
            warn("A split tests on some of its own training rows, so its hit rate is optimistic.")
        trained[test] = True
        complementary = len(train) + len(test) == n and trained.all()
        if tests and (not complementary or tested[test].any()):
            yield Round(tests)
            tests, tested[:] = [], False
        if complementary:
            tests.append(test)
            tested[test] = True
        else:
            yield Round([test], train)
    if not seen:
        raise DiscrimError("cv gave no splits. If it is a generator, it may have been used up.")
    if tests:
        yield Round(tests)


def _row_numbers(rows: Any, n: int) -> Rows:
    rows = np.asarray(rows)
    rows = np.flatnonzero(rows) if rows.dtype == bool and len(rows) == n else rows
    if rows.dtype.kind not in "iu" or not len(rows) or rows.min() < 0 or rows.max() >= n:
        raise DiscrimError(f"Each side of a split must list some of the rows 0 to {n - 1}.")
    return np.asarray(rows, np.intp)
