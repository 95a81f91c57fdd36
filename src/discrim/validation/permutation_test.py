"""A test of the hit rate against those of shuffled labels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.labels import encode
from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError, quietly
from ..runtime.placement import host_argument
from ..runtime.terminal import progress
from .job import ValidationSettings, in_memory, labels_for
from .run import job_for
from .validate import validate


class PermutationTest(NamedTuple):
    accuracy: float
    p: float
    permuted: Floats  # the accuracy under each shuffle of the labels


def permutation_test(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any = "loo",
    n_permutations: int = 999,
    *,
    groups: Any = None,
    random_state: Any = 0,
) -> PermutationTest:
    """Is the validated hit rate better than chance? The whole validation is run on shuffled labels.

    p is (1 + the shuffles that do as well) / (1 + `n_permutations`). With `groups`, labels are
    shuffled within each group, or between whole groups if each has a single label.
    """
    if n_permutations < 1:
        raise DiscrimError(f"n_permutations must be 1 or more; got {n_permutations}.")
    cv = list(cv) if hasattr(cv, "__next__") else cv
    groups = host_argument(groups)
    X, y, weights = in_memory(estimator, X, y, None)
    data, rng = labels_for(estimator, X, y, weights), np.random.default_rng(random_state)
    y = data.classes[data.codes]
    used = np.arange(len(y)) if data.weights is None else np.flatnonzero(data.weights)
    seed = int(rng.integers(2**31))
    settings = ValidationSettings(cv, groups, seed, with_loss=False, keep_rows=False, lenient=True)
    shuffled = _shuffler(y[used], None if groups is None else encode(groups).codes[used], rng)

    def accuracy(labels: NDArray[Any]) -> float:
        y[used] = labels
        return validate(job_for([estimator], X, y, data.weights, settings)).accuracy

    observed = accuracy(y[used])
    with quietly():
        shuffles = progress(range(n_permutations), "shuffles")
        permuted = np.array([accuracy(shuffled()) for _ in shuffles])
    as_good = np.count_nonzero(permuted >= observed - 1e-12)
    return PermutationTest(observed, float((1 + as_good) / (1 + n_permutations)), permuted)


def _shuffler(y: NDArray[Any], groups: Any, rng: np.random.Generator) -> Callable[[], Any]:
    if groups is None:
        return lambda: rng.permutation(y)
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    if (y == y[firsts][groups]).all():
        return lambda: rng.permutation(y[firsts])[groups]
    back = np.argsort(np.argsort(groups, kind="stable"))
    return lambda: y[np.lexsort((rng.random(len(y)), groups))][back]
