"""Splits of the rows, gathered into rounds whose training sets can come from merging."""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupShuffleSplit, StratifiedGroupKFold

from ..data.labels import by_code
from ..runtime.arrays import Indices
from ..runtime.errors import DiscrimError, warn
from ..runtime.placement import host_argument

_SHUFFLED_ROWS = 2**16


class Round(NamedTuple):
    """Sorted test sets that do not overlap. Each trains on all other rows, or else on `train`."""

    tests: list[Indices]
    train: Indices | None = None

    def training_rows(self, test: Indices, n: int) -> Indices:
        return rows_outside([test], n) if self.train is None else self.train


def rows_outside(parts: Iterable[Indices], n: int) -> Indices:
    outside = np.ones(n, bool)
    for part in parts:
        outside[part] = False
    return np.flatnonzero(outside)


def rounds(cv: Any, X: Any, codes: NDArray[Any], groups: Any, seed: Any) -> Iterator[Round]:
    """`cv` is a number of folds, a share to hold out, a splitter, or (train, test) pairs."""
    n, groups = len(codes), host_argument(groups)
    if isinstance(cv, Integral):
        check_fold_count(int(cv), n)
        if groups is None:
            return iter([Round(_stratified_folds(codes, int(cv), seed))])
        cv = StratifiedGroupKFold(cv, shuffle=True, random_state=_random_state(seed))
    elif isinstance(cv, Real):
        if not 0 < float(cv) < 1:
            raise DiscrimError(f"A holdout share must lie between 0 and 1; got {cv}.")
        if groups is None:
            return iter([Round([_stratified_holdout(codes, float(cv), seed)])])
        cv = GroupShuffleSplit(1, test_size=cv, random_state=_random_state(seed))
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise DiscrimError(f'cv must be a count, a share, "loo", a splitter or splits; got {cv!r}.')
    return _gather(cv.split(X, codes, groups) if hasattr(cv, "split") else cv, n)


def check_fold_count(count: int, n: int) -> None:
    if not 2 <= count <= n:
        raise DiscrimError(f"cv must be from 2 to the number of rows (n_samples={n}); got {count}.")


def _stratified_holdout(codes: NDArray[Any], share: float, seed: Any) -> Indices:
    """That share of each class, to the nearest row, but never all of it."""
    rng, tested = np.random.default_rng(seed), np.zeros(len(codes), bool)
    for rows in by_code(codes):
        count = min(round(share * len(rows)), len(rows) - 1)
        tested[rng.choice(rows, count, replace=False, shuffle=False)] = True
    if not tested.any():
        raise DiscrimError(f"A holdout share of {share} leaves no row to test.")
    return np.flatnonzero(tested)


def _fold_quotas(sizes: Any, count: int) -> Indices:
    """Classes x folds counts, when the rows are sorted by class and dealt to the folds in turn."""
    sizes = np.asarray(sizes)[:, None]
    dealt = np.cumsum(sizes, axis=0) - sizes
    return np.asarray(sizes // count + ((np.arange(count) - dealt) % count < sizes % count))


def _random_state(seed: Any) -> np.random.RandomState:
    """scikit-learn's kind of generator, so that a seed gives the splits that it gives there."""
    if isinstance(seed, np.random.RandomState):
        return seed
    if isinstance(seed, Integral) and 0 <= int(seed) < 2**32:
        return np.random.RandomState(int(seed))
    return np.random.RandomState(np.random.default_rng(seed).bit_generator)


class ClassFolds(NamedTuple):
    """The fold of each of one class's rows, in their order.

    A large class uses one shuffled `cycle` many times, so that memory does not grow with the rows.
    """

    cycle: NDArray[Any]
    cycled_rows: int
    rest: NDArray[Any]

    def of_rows(self, start: int, stop: int) -> NDArray[Any]:
        count = max(min(stop, self.cycled_rows) - start, 0)
        cycled = np.resize(np.roll(self.cycle, -start), count)
        rest = slice(max(start - self.cycled_rows, 0), max(stop - self.cycled_rows, 0))
        return np.concatenate([cycled, self.rest[rest]])


def shuffled_folds(sizes: Sequence[int], count: int, seed: Any) -> list[ClassFolds]:
    """For classes of these sizes, in order of first appearance.

    Below 65,536 rows in a class, these are the folds of scikit-learn's shuffled `StratifiedKFold`,
    which itself takes longer than our fits.
    """
    rng, folds = _random_state(seed), np.arange(count, dtype=np.min_scalar_type(count))
    each = -(-_SHUFFLED_ROWS // count)  # rows of a fold in a cycle
    dealt = []
    for size, quotas in zip(sizes, _fold_quotas(sizes, count), strict=True):
        cycles = size // (each * count)
        cycle, rest = folds.repeat(each if cycles else 0), folds.repeat(quotas - cycles * each)
        cycle, rest = (x[rng.permutation(len(x))] for x in (cycle, rest))
        dealt.append(ClassFolds(cycle, cycles * each * count, rest))
    return dealt


def _stratified_folds(codes: NDArray[Any], count: int, seed: Any) -> list[Indices]:
    members = sorted(by_code(codes), key=lambda rows: rows[0])
    folds = np.empty(len(codes), np.min_scalar_type(count))
    by_class = shuffled_folds(list(map(len, members)), count, seed)
    for rows, class_folds in zip(members, by_class, strict=True):
        folds[rows] = class_folds.of_rows(0, len(rows))
    return by_code(folds)


def _gather(splits: Iterable[tuple[Any, Any]], n: int) -> Iterator[Round]:
    tests: list[Indices] = []
    tested, seen = np.zeros(n, bool), 0
    for split in splits:
        train, test = (_row_numbers(rows, n) for rows in split)
        seen, test = seen + 1, np.sort(test)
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


def _row_numbers(rows: Any, n: int) -> Indices:
    rows = np.asarray(host_argument(rows))
    rows = np.flatnonzero(rows) if rows.dtype == bool and len(rows) == n else rows
    if rows.dtype.kind not in "iu" or not len(rows) or rows.min() < 0 or rows.max() >= n:
        raise DiscrimError(f"Each side of a split must list some of the rows 0 to {n - 1}.")
    return np.asarray(rows, np.intp)
