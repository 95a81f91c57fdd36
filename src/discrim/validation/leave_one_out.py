"""Leave-one-out in two passes: one for the scatter, one to take each row out of it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.backend import Array, convert, dtype_for, namespace, to_numpy, widest_float
from ..core.covariance import Intensities
from ..core.decision import log_priors
from ..core.estimation import Recipe
from ..core.options import wants_kernels
from ..core.parallel import in_order
from ..core.progress import progress
from ..core.reduction import scatter
from ..core.rules import Rule
from ..core.scatter import Scatter, moved
from ..core.status import DiscrimError, Names, Status, quietly
from ..core.table import Table
from ..core.transfer import move
from ..data.labelled import Labelled, Source, merge_by_label
from ..data.labels import as_list, places_in
from .candidates import model_key
from .closed_form import ClosedForm, least_share, removal
from .regularized import Regularized
from .tally import Judge, Tally, total


class Survey(NamedTuple):
    """What the first pass finds."""

    scatter: Scatter
    classes: NDArray[Any]
    names: Names
    n: int
    one_copy: bool  # whether the weights are all whole, and so stand for repeated rows


def survey(source: Source, pooled: bool) -> Survey:
    merged, n, whole, columns = [], 0, True, None
    for chunk in source:
        merged.append((chunk.classes, chunk.scatter(pooled)))
        merged = [merge_by_label(merged)] if len(merged) > 1 else merged
        n, columns = n + chunk.table.n, columns or chunk.table.names
        whole = whole and are_whole(chunk.weights)
    if not merged:
        raise DiscrimError("There are no rows to validate.")
    classes, s = merged[0]
    return Survey(s, classes, Names(columns, as_list(classes)), n, whole)


def are_whole(weights: NDArray[Any] | None) -> bool:
    return weights is None or weights.dtype.kind != "f" or bool((weights == weights.round()).all())


_Rows = tuple[NDArray[Any], ...]  # numbers in the source, values, codes and weights


class _Block(NamedTuple):
    start: int
    X: Table
    codes: NDArray[np.intp]
    weights: NDArray[np.float64] | None

    def take(self, rows: NDArray[np.intp]) -> _Rows:
        """Some rows, on the host."""
        X = self.X.subset(rows)
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        values = to_numpy(X.read(slice(0, X.n), X.dtype))
        return self.start + rows, values, self.codes[rows], weights


class LeaveOneOut:
    """The leave-one-out tally of some rules that were fitted to the whole of a source."""

    def __init__(
        self,
        source: Source,
        found: Survey,
        recipes: Sequence[Recipe],
        rules: Sequence[Rule],
        nearest: bool,
    ) -> None:
        """With `nearest`, decisions go by distance alone."""
        self.nearest = nearest
        self.source, self.found, self.recipes, self.rules = source, found, recipes, rules
        s = found.scatter
        self.on_host = moved(s, np.empty(0))
        self.fused = namespace(s.weights) is np and wants_kernels(found.n * s.n_columns)
        self.log_priors = np.array([to_numpy(log_priors(rule.priors)) for rule in rules], float)
        keys = [(*model_key(recipe), recipe.n_functions) for recipe in recipes]
        self.leaders = [keys.index(key) for key in keys]  # rules that differ in priors share work
        self.methods = {i: self._method(recipes[i], rules[i]) for i in set(self.leaders)}
        self.closed = all(isinstance(method, ClosedForm) for method in self.methods.values())

    def _method(self, recipe: Recipe, rule: Rule) -> ClosedForm | Regularized:
        s, least = self.found.scatter, least_share(self.on_host.resolution.max())
        mixed = recipe.separate and recipe.pooling
        plain = not mixed and not to_numpy(rule.model.shrinkage).any()
        if plain and recipe.n_functions is None and not (recipe.separate and self.nearest):
            return ClosedForm(s, rule, recipe.separate, least, self.fused)
        return Regularized(self.on_host, move(rule.model, np.empty(0)), recipe, least)

    def tally(self, with_loss: bool, keep_rows: bool) -> Tally:
        costs = Judge.stack([rule.costs for rule in self.rules], len(self.found.classes))
        judge = Judge(costs, with_loss, keep_rows, self.fused)
        doubtful: list[_Rows] = []
        tally = total(self._tally_blocks(judge, doubtful))
        if not doubtful:
            return tally
        rows, X, codes, weights = map(np.concatenate, zip(*doubtful, strict=True))
        mended = self._decide(judge, *self._refit(rows, X, codes, weights), codes, weights)
        if tally.labels is not None and tally.posterior is not None:
            tally.labels[rows] = np.asarray(mended.labels)
            tally.posterior[rows] = mended.posterior
        confusion, loss = tally.confusion + mended.confusion, tally.loss + mended.loss
        return tally._replace(confusion=confusion, loss=loss)

    def _tally_blocks(self, judge: Judge, doubtful: list[_Rows]) -> Iterator[Tally]:
        """Rows that need a refit go into `doubtful`, and are not counted yet."""

        def work(place: tuple[Labelled, int, slice]) -> tuple[Tally, list[_Rows]]:
            block = self._read(*place)
            scores, merits = self._scores(block)
            xp, weights, held = namespace(scores), block.weights, []
            failed = to_numpy(xp.any(xp.isnan(scores[:, :, 0]), axis=1))
            if len(rows := np.flatnonzero(failed if weights is None else failed & (weights > 0))):
                weights, held = ~failed * (1.0 if weights is None else weights), [block.take(rows)]
            return self._decide(judge, scores, merits, block.codes, weights), held

        for places in self._places():
            # Beyond the closed form the work is BLAS's, which has threads of its own.
            results = in_order(work, places) if self.closed else map(work, places)
            for tally, held in progress(results, "leave-one-out", len(places)):
                doubtful += held
                yield tally

    def _decide(
        self, judge: Judge, scores: Array, merits: Array, codes: Array, weights: Array | None
    ) -> Tally:
        tally = judge(scores, codes, weights)
        if not self.nearest:
            return tally
        by_distance = judge(merits, codes, weights)
        return tally._replace(confusion=by_distance.confusion, labels=by_distance.labels)

    def _chunks(self) -> Iterator[tuple[int, Labelled]]:
        """Each chunk with the number of its first row, and with codes among all the classes."""
        start, classes = 0, self.found.classes
        for chunk in self.source:
            if len(chunk.classes) < len(classes):
                codes = places_in(classes, chunk.classes)[chunk.codes]
                chunk = chunk._replace(classes=classes, codes=codes)
            yield start, chunk
            start += chunk.table.n
        if start != self.found.n:
            raise DiscrimError(f"The chunks gave {self.found.n} rows, and then {start}.")

    def _places(self) -> Iterator[list[tuple[Labelled, int, slice]]]:
        k, p = self.found.scatter.anchors.shape
        for start, chunk in self._chunks():
            if self.closed and self.fused:
                pieces = chunk.table.spans(k * len(self.rules))
            else:
                pieces = chunk.table.blocks(width=(k + 1) * max(p, k, len(self.rules)))
            yield [(chunk, start, rows) for rows in pieces]

    def _read(self, chunk: Labelled, start: int, rows: slice) -> _Block:
        X = chunk.table.span(rows, widest_float(chunk.table.like))
        weights = None if chunk.weights is None else chunk.weights[rows].astype(np.float64)
        return _Block(start + rows.start, X, chunk.codes[rows].astype(np.intp), weights)

    def _scores(self, block: _Block) -> tuple[Array, Array]:
        """Scores, and if `nearest` minus the distances, as rows x rules x classes."""
        results = {i: self._distances(i, block) for i in self.methods}
        like = results[0][0]

        def stacked(part: int) -> Array:
            each = [convert(results[i][part], like) for i in self.leaders]
            return namespace(like).stack(each, axis=1) if len(each) > 1 else each[0][:, None, :]

        scores = stacked(0) * -0.5
        scores += convert(self.log_priors, like)
        return scores, -stacked(1) if self.nearest else None

    def _distances(self, index: int, block: _Block) -> tuple[Array, Array]:
        """d² + ln|S|, and d² alone where `nearest` needs it."""
        method, divisor = self.methods[index], self.recipes[index].divisor
        s = self.found.scatter if isinstance(method, ClosedForm) else self.on_host
        codes = convert(block.codes, s.weights, dtype_for(s.weights, "signed integer"))
        weights = None if block.weights is None else convert(block.weights, s.weights)
        going = removal(s, codes, weights, self.found.one_copy, divisor)
        if isinstance(method, ClosedForm):
            deviances = method(block.X, codes, going)
            return deviances, deviances
        X = to_numpy(block.X.read(slice(0, block.X.n), block.X.dtype))
        distances, volumes = method(X.astype(float, copy=False), codes, going)
        return distances + volumes, distances

    def _refit(
        self, rows: NDArray[Any], X: NDArray[Any], codes: NDArray[Any], weights: NDArray[Any]
    ) -> tuple[Array, Array]:
        """Honest refits for rows that hold up the covariance: all other rows, merged afresh."""
        s = self.on_host
        rest = sum(self._without(rows))
        scores, merits = (np.full((len(X), *self.log_priors.shape), np.nan) for _ in range(2))
        for i in progress(range(len(X)), "refits"):
            left = weights.copy()
            left[i] = left[i] - 1 if self.found.one_copy else 0
            fold = scatter(X, codes, s.n_classes, left, pooled=s.is_pooled) + rest  # type: ignore[operator]
            for j, (recipe, rule) in enumerate(zip(self.recipes, self.rules, strict=True)):
                if recipe.shrinkage is not None:
                    recipe = recipe._replace(shrinkage=Intensities(to_numpy(rule.model.shrinkage)))
                try:
                    with quietly():
                        refitted = recipe._replace(priors=to_numpy(rule.priors), costs=None).rule(
                            fold
                        )
                except DiscrimError as error:
                    if error.status == Status.BAD_PARAMETER:
                        raise
                    continue
                merits[i, j] = -refitted.mahalanobis(X[i : i + 1])[0]
                volumes = refitted.model.log_determinants
                scores[i, j] = log_priors(refitted.priors) + (merits[i, j] - volumes) / 2
        return scores, merits

    def _without(self, rows: NDArray[Any]) -> Iterator[Scatter]:
        for start, chunk in self._chunks():
            here = rows[(rows >= start) & (rows < start + chunk.table.n)] - start
            weights = (
                np.ones(chunk.table.n, bool) if chunk.weights is None else chunk.weights.copy()
            )
            weights[here] = 0
            yield moved(
                chunk._replace(weights=weights).scatter(self.on_host.is_pooled), np.empty(0)
            )
