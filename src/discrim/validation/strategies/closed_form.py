"""Leave-one-out in two passes: one for the scatter, one to take each row out of it."""

import functools
import operator
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.labelled import LabelledRows
from ...data.sources import DataSummary, Source
from ...normal.closed_form import ClosedForm, least_share, removal
from ...normal.decision import log_priors
from ...normal.estimates import Intensities
from ...normal.move import move
from ...normal.rule_spec import RuleSpec
from ...normal.rules import Rule
from ...rows.scatter import scatter
from ...rows.sums import Scatter
from ...rows.table import Table
from ...runtime.arrays import Array, dtype_for, namespace, to_device, to_host, widest_float
from ...runtime.errors import DiscrimError, Status, quietly
from ...runtime.options import wants_kernels
from ...runtime.parallel import blocks, in_order
from ...runtime.progress import progress
from ..tally import DecisionCounter, Decisions, Tally, subtotal, total
from .candidates import model_key
from .regularized import Regularized

_Rows = tuple[NDArray[Any], ...]  # numbers in the source, values, codes and weights
_Part = Tally | Decisions

_REFITTED_SCORES = 2**20  # how many are held at a time


class _Block(NamedTuple):
    start: int
    X: Table
    codes: NDArray[np.intp]
    weights: NDArray[np.float64] | None

    def take(self, rows: NDArray[np.intp]) -> _Rows:
        """Some rows, on the host."""
        X = self.X.subset(rows)
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        values = to_host(X.read(slice(0, X.n), X.dtype))
        return self.start + rows, values, self.codes[rows], weights


class LeaveOneOut:
    """The leave-one-out tally of some rules that were fitted to the whole of a source."""

    def __init__(
        self,
        found: DataSummary,
        specs: Sequence[RuleSpec],
        rules: Sequence[Rule],
        nearest: bool,
    ) -> None:
        """With `nearest`, decisions go by distance alone."""
        self.nearest = nearest
        self.found, self.specs, self.rules = found._replace(notes={}), specs, rules
        s = found.scatter
        self.on_host = s.to_host()
        self.fused = namespace(s.weights) is np and wants_kernels(found.n * s.n_columns)
        self.log_priors = np.array([to_host(log_priors(rule.priors)) for rule in rules], float)
        keys = [(*model_key(spec), spec.n_functions) for spec in specs]
        self.leaders = [keys.index(key) for key in keys]  # rules that differ in priors share work
        self.methods = {i: self._method(specs[i], rules[i]) for i in set(self.leaders)}
        self.closed = all(isinstance(method, ClosedForm) for method in self.methods.values())

    def _method(self, spec: RuleSpec, rule: Rule) -> ClosedForm | Regularized:
        s, least = self.found.scatter, least_share(self.on_host.resolution.max())
        mixed = spec.separate and spec.pooling
        plain = not mixed and not to_host(rule.model.shrinkage).any()
        if plain and spec.n_functions is None and not (spec.separate and self.nearest):
            return ClosedForm(s, rule, spec.separate, least, self.fused)
        return Regularized(self.on_host, move(rule.model, np.empty(0)), spec, least)

    def tally(self, source: Source, with_loss: bool, keep_rows: bool) -> Tally:
        costs = DecisionCounter.stack([rule.costs for rule in self.rules], len(self.found.classes))
        counter = DecisionCounter(costs, with_loss, keep_rows, self.fused)
        starts = self.found.starts()
        doubtful: list[_Rows] = []
        refitted: list[tuple[NDArray[Any], _Part]] = []

        def parts() -> Iterator[_Part]:
            n = 0
            for size, part, held in source.map(functools.partial(self._of_chunk, counter), starts):
                n += size
                doubtful.extend(held)
                yield part
            if n != self.found.n:
                raise DiscrimError(f"The chunks gave {self.found.n} rows, and then {n}.")
            for rows, part in self._by_refits(source, counter, doubtful):
                if keep_rows:
                    refitted.append((rows, part))
                yield part._replace(labels=None, posterior=None)

        tally = total(parts())
        if tally.labels is not None and tally.posterior is not None:
            for rows, part in refitted:
                tally.labels[rows] = np.asarray(part.labels)
                tally.posterior[rows] = part.posterior
        return tally

    def _by_refits(
        self, source: Source, counter: DecisionCounter, doubtful: list[_Rows]
    ) -> Iterator[tuple[NDArray[Any], _Part]]:
        """Refit without each high-leverage row. Gives the rows' numbers and tally, by blocks."""
        if not doubtful:
            return
        rows, X, codes, weights = map(np.concatenate, zip(*doubtful, strict=True))
        without = functools.partial(self._without, rows)
        rest = source.reduce(without, operator.add, self.found.starts())
        each = (self._refit(rest, X, codes, weights, i) for i in progress(range(len(X)), "refits"))
        for cut in blocks(slice(0, len(X)), _REFITTED_SCORES // self.log_priors.size):
            scores, merits = map(np.array, zip(*islice(each, len(rows[cut])), strict=True))
            yield rows[cut], self._decide(counter, scores, merits, codes[cut], weights[cut])

    def _of_chunk(
        self, counter: DecisionCounter, chunk: LabelledRows, start: int
    ) -> tuple[int, _Part, list[_Rows]]:
        """Its size, its tally, and the rows that need a refit and are not counted yet."""
        chunk = chunk.among(self.found.classes)
        doubtful: list[_Rows] = []

        def work(piece: slice) -> tuple[_Part, list[_Rows]]:
            block = self._read(chunk, start, piece)
            scores, merits = self._scores(block)
            xp, weights, held = namespace(scores), block.weights, []
            failed = to_host(xp.any(xp.isnan(scores[:, :, 0]), axis=1))
            if len(rows := np.flatnonzero(failed if weights is None else failed & (weights > 0))):
                weights, held = ~failed * (1.0 if weights is None else weights), [block.take(rows)]
            return self._decide(counter, scores, merits, block.codes, weights), held

        def tallies(pieces: list[slice]) -> Iterator[_Part]:
            # Beyond the closed form the work is BLAS's, which has threads of its own.
            results = in_order(work, pieces) if self.closed else map(work, pieces)
            for tally, held in progress(results, "leave-one-out", len(pieces)):
                doubtful.extend(held)
                yield tally

        return chunk.table.n, subtotal(tallies(self._pieces(chunk.table))), doubtful

    def _decide(
        self,
        counter: DecisionCounter,
        scores: Array,
        merits: Array,
        codes: Array,
        weights: Array | None,
    ) -> _Part:
        part = counter.of_block(scores, codes, weights)
        if not self.nearest:
            return part
        by_distance = counter.of_block(merits, codes, weights)
        return by_distance._replace(loss=part.loss, posterior=part.posterior)

    def _pieces(self, table: Table) -> list[slice]:
        k, p = self.found.scatter.anchors.shape
        if self.closed and self.fused:
            return table.spans(k * len(self.rules))
        widths = [
            (k + 1) * p if isinstance(method, ClosedForm) else method.cells_per_row()
            for method in self.methods.values()
        ]
        if len(self.rules) > 1:
            widths.append((k + 1) * len(self.rules))
        return table.blocks(width=max(widths))

    def _read(self, chunk: LabelledRows, start: int, rows: slice) -> _Block:
        X = chunk.table.span(rows, widest_float(chunk.table.like))
        weights = None if chunk.weights is None else chunk.weights[rows].astype(np.float64)
        return _Block(start + rows.start, X, chunk.codes[rows].astype(np.intp), weights)

    def _scores(self, block: _Block) -> tuple[Array, Array]:
        """Scores, and if `nearest` minus the distances, as rows x rules x classes."""
        results = {i: self._distances(i, block) for i in self.methods}
        like = results[0][0]

        def stacked(part: int) -> Array:
            each = [to_device(results[i][part], like) for i in self.leaders]
            return namespace(like).stack(each, axis=1) if len(each) > 1 else each[0][:, None, :]

        scores = stacked(0) * -0.5
        scores += to_device(self.log_priors, like)
        return scores, -stacked(1) if self.nearest else None

    def _distances(self, index: int, block: _Block) -> tuple[Array, Array]:
        """d² + ln|S|, and d² alone where `nearest` needs it."""
        method, divisor = self.methods[index], self.specs[index].divisor
        s = self.found.scatter if isinstance(method, ClosedForm) else self.on_host
        codes = to_device(block.codes, s.weights, dtype_for(s.weights, "signed integer"))
        weights = None if block.weights is None else to_device(block.weights, s.weights)
        removed = removal(s, codes, weights, self.found.one_copy, divisor)
        if isinstance(method, ClosedForm):
            deviances = method(block.X, codes, removed)
            return deviances, deviances
        X = to_host(block.X.read(slice(0, block.X.n), block.X.dtype))
        distances, volumes = method(X.astype(float, copy=False), codes, removed)
        return distances + volumes, distances

    def _refit(
        self, rest: Scatter, X: NDArray[Any], codes: NDArray[Any], weights: NDArray[Any], i: int
    ) -> tuple[Array, Array]:
        """Row i's scores and minus its distances, by rules fitted to `rest` and the rest of X."""
        s, left = self.on_host, weights.copy()
        left[i] = left[i] - 1 if self.found.one_copy else 0
        fold = scatter(X, codes, s.n_classes, left, pooled=s.is_pooled) + rest
        scores, merits = np.full((2, *self.log_priors.shape), np.nan)
        for j, (spec, rule) in enumerate(zip(self.specs, self.rules, strict=True)):
            if spec.shrinkage is not None:
                spec = spec._replace(shrinkage=Intensities(to_host(rule.model.shrinkage)))
            try:
                with quietly():
                    refitted = spec._replace(priors=to_host(rule.priors), costs=None).rule(fold)
            except DiscrimError as error:
                if error.status == Status.BAD_PARAMETER:
                    raise
                continue
            merits[j] = -refitted.mahalanobis(X[i : i + 1])[0]
            volumes = refitted.model.log_determinants
            scores[j] = log_priors(refitted.priors) + (merits[j] - volumes) / 2
        return scores, merits

    def _without(self, rows: NDArray[Any], chunk: LabelledRows, start: int) -> Scatter:
        n = chunk.table.n
        weights = np.ones(n, bool) if chunk.weights is None else chunk.weights.copy()
        weights[rows[(rows >= start) & (rows < start + n)] - start] = 0
        others = chunk.among(self.found.classes)._replace(weights=weights)
        return others.scatter(self.on_host.is_pooled).to_host()
