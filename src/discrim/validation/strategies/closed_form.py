"""Leave-one-out of LDA and QDA in two passes: one for the scatter, one to take each row out."""

import functools
import operator
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.labelled import LabelledRows, RowLabels, join_labels
from ...data.sources import Source
from ...data.summary import DataSummary, first_rows
from ...normal.closed_form import ClosedForm, least_share, removal, removal_by_class
from ...normal.decision import log_priors
from ...normal.estimates import Intensities
from ...normal.fit_rule import fit_rule
from ...normal.move import move
from ...normal.rule_spec import RuleSpec
from ...normal.rules import Rule
from ...rows.scatter import scatter
from ...rows.sums import Scatter
from ...rows.table import Table
from ...runtime.arrays import Array, Floats, Indices, namespace, to_device, to_host
from ...runtime.cuda_kernels import cuda_kernel
from ...runtime.dtypes import to_indices, widest_float
from ...runtime.errors import DiscrimError, quietly
from ...runtime.kernels import engine_of_whole_table, uses_cpu_kernel
from ...runtime.parallel import blocks, in_order
from ...runtime.terminal import progress
from ...runtime.tracing import compiles
from ...runtime.transfers import host_view
from ..cuda_tally import tally_block
from ..job import Fold, FoldResults, Job, Labels, ValidationSettings, attempt
from ..tally import DecisionCounter, Subtotal, Tally, add_tallies, side_by_side, subtotal
from .candidates import are_plain_normal_rules, is_quicker_by_refits, model_key, rules_for, spec_of
from .regularized import Regularized

_REFITTED_SCORES = 2**20  # how many are in memory at a time


def in_closed_form(job: Job) -> FoldResults | None:
    if not (job.settings.is_leave_one_out and job.bare_models and are_plain_normal_rules(job)):
        return None
    if is_quicker_by_refits(job):
        return None
    specs, keep_rows = list(map(spec_of, job.bare_models)), job.settings.keep_rows
    found = job.source.summary(all(spec.pooled for spec in specs))
    found, s = found._replace(classes=to_host(found.classes)), found.scatter
    rules, errors = rules_for(specs, s, found.names)
    tallies, by_row = {}, None
    if rules:
        method = _LeaveOneOut(job, found, [specs[i] for i in rules], list(rules.values()))
        tallies[tuple(rules)], by_row = method.tally(job.source, job.settings)
    no_rows = RowLabels(np.empty(0, int), None)  # a candidate with no fit needs no counts
    tally = side_by_side(tallies, no_rows, len(specs), s.n_classes, keep_rows)
    fold = Fold(np.arange(found.n if keep_rows else 0), tally, job.classes_with_one_row(s), errors)
    return FoldResults([[fold]], Labels(found.classes, found.names, s, by_row), job.source)


class _HighLeverage(NamedTuple):
    """Rows of high leverage, on the host."""

    numbers: Indices  # in the source
    X: NDArray[Any]
    codes: Indices
    weights: Floats


class _ChunkResult(NamedTuple):
    n: int
    tally: Subtotal
    pending: list[_HighLeverage]  # these need a refit, and are not counted yet
    labels: RowLabels | None


class _Block(NamedTuple):
    start: int
    X: Table
    codes: Indices
    weights: Floats | None

    def take(self, rows: Indices) -> _HighLeverage:
        X = self.X.subset(rows)
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        values = to_host(X.read_all())
        return _HighLeverage(self.start + rows, values, self.codes[rows], weights)


class _LeaveOneOut:
    """The leave-one-out tally of some rules that were fitted to the whole of a source."""

    def __init__(
        self, job: Job, found: DataSummary, specs: list[RuleSpec], rules: list[Rule]
    ) -> None:
        self.found, self.specs, self.rules = found, specs, rules
        self.nearest = job.bare_models[0].decision == "nearest"
        self.one_copy, self.host_sums = job.takes_one_copy(found.scatter), found.scatter.to_host()
        # JAX would compile the work on each block anew, so its blocks come to the host.
        stays = (
            found.like is not None and not compiles(found.like) and host_view(found.like) is None
        )
        self.like = found.like if stays else np.empty(0)
        self.log_priors = np.array([to_host(log_priors(rule.priors)) for rule in rules], float)
        keys = [(model_key(spec), spec.n_functions) for spec in specs]
        self.shared_with = list(map(keys.index, keys))  # rules that differ in priors share work
        self.methods = {i: self._method(specs[i], rules[i]) for i in set(self.shared_with)}
        self.closed = all(isinstance(method, ClosedForm) for method in self.methods.values())

    @functools.cached_property
    def sums(self) -> Scatter:
        return self.found.scatter.to_device(self.like)

    def _method(self, spec: RuleSpec, rule: Rule) -> ClosedForm | Regularized:
        least = least_share(self.host_sums.resolution.max())
        plain = spec.n_functions is None and not to_host(rule.model.shrinkage).any()
        if plain and (spec.pooled or not (spec.pooling or self.nearest)):
            return ClosedForm(self.found.scatter, rule, least)
        return Regularized(self.sums, move(rule.model, self.like), spec, least)

    def tally(self, source: Source, settings: ValidationSettings) -> tuple[Tally, RowLabels | None]:
        counter = DecisionCounter.of(self.rules, settings.with_loss, settings.keep_rows)
        pending: list[_HighLeverage] = []
        labels: list[RowLabels] = []
        refitted: list[tuple[NDArray[Any], Subtotal]] = []

        def parts() -> Iterator[Subtotal]:
            n, starts = 0, first_rows(self.found.chunk_rows)
            for chunk in source.map(functools.partial(self._of_chunk, counter), starts):
                n += chunk.n
                pending.extend(chunk.pending)
                labels.extend(filter(None, [chunk.labels]))
                yield chunk.tally
            if n != self.found.n:
                raise DiscrimError(f"The chunks gave {self.found.n} rows, and then {n}.")
            for rows, part in self._by_refits(source, counter, pending) if pending else ():
                if settings.keep_rows:
                    refitted.append((rows, part))
                yield part._replace(labels=None, posterior=None)

        tally = add_tallies(parts())
        if tally.labels is None or tally.posterior is None:
            return tally, None
        for rows, part in refitted:
            tally.labels[rows], tally.posterior[rows] = np.asarray(part.labels), part.posterior
        return tally, join_labels(labels)

    def _by_refits(
        self, source: Source, counter: DecisionCounter, parts: list[_HighLeverage]
    ) -> Iterator[tuple[NDArray[Any], Subtotal]]:
        """Refit without each high-leverage row. Gives the rows' numbers and tally, by blocks."""
        pending = _HighLeverage(*map(np.concatenate, zip(*parts, strict=True)))
        without, count = functools.partial(self._without, pending.numbers), len(pending.numbers)
        rest = source.reduce(without, operator.add, first_rows(self.found.chunk_rows))
        each = (self._refit(rest, pending, i) for i in progress(range(count), "refits"))
        for cut in blocks(slice(0, count), _REFITTED_SCORES // self.log_priors.size):
            scores, nearness = map(np.array, zip(*islice(each, cut.stop - cut.start), strict=True))
            true = RowLabels(pending.codes, pending.weights).take(cut)
            yield pending.numbers[cut], self._decide(counter, scores, nearness, true)

    def _of_chunk(self, counter: DecisionCounter, chunk: LabelledRows, start: int) -> _ChunkResult:
        table = (chunk := chunk.to_validate(self.found.classes)).table
        pending: list[_HighLeverage] = []

        def work(piece: slice) -> tuple[Subtotal, list[_HighLeverage]]:
            block = self._read(chunk, start, piece)
            scores, nearness = self._scores(block)
            xp, weights, later = namespace(scores), block.weights, []
            failed = xp.any(xp.isnan(scores[:, :, 0]), axis=1)
            failed = to_host(failed) if xp.any(failed) else np.zeros(block.X.n, bool)
            if len(rows := np.flatnonzero(failed if weights is None else failed & (weights > 0))):
                weights, later = ~failed * (1.0 if weights is None else weights), [block.take(rows)]
            return self._decide(counter, scores, nearness, RowLabels(block.codes, weights)), later

        def tallies(pieces: list[slice]) -> Iterator[Subtotal]:
            # Beyond the closed form the work is BLAS's, which has threads of its own.
            results = (
                in_order(work, pieces) if self.closed and table.xp is np else map(work, pieces)
            )
            for tally, later in progress(results, "leave-one-out", len(pieces)):
                pending.extend(later)
                yield tally

        with engine_of_whole_table(self.found.n, table.p, table.like):
            tally = subtotal(tallies(self._pieces(table)))
        labels = chunk.labels() if counter.keep_rows else None
        return _ChunkResult(table.n, tally, pending, labels)

    def _decide(
        self, counter: DecisionCounter, scores: Array, nearness: Array, true: RowLabels
    ) -> Subtotal:
        part = tally_block(counter, scores, true)
        if not self.nearest:
            return part
        return tally_block(counter, nearness, true)._replace(
            loss=part.loss, posterior=part.posterior
        )

    def _pieces(self, table: Table) -> list[slice]:
        k, p = self.found.scatter.anchors.shape
        if self.closed and uses_cpu_kernel("leave_out", table.n, p, like=table.like):
            return table.spans(k * len(self.rules))
        if self.closed and table.xp is not np:
            # The kernels keep one float64 for each score, and the portable code about 16.
            cells = 2 if cuda_kernel("leave_out", table.data) else 32
            return table.spans(cells * k * len(self.rules))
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
        return _Block(start + rows.start, X, chunk.codes[rows], weights)

    def _scores(self, block: _Block) -> tuple[Array, Array]:
        """Scores, and if `nearest` minus the distances, as rows x rules x classes."""
        results = {i: self._distances(i, block) for i in self.methods}
        deviances, distances = zip(*(results[i] for i in self.shared_with), strict=True)
        like = deviances[0]

        def stacked(by_rule: Sequence[Array]) -> Array:
            each = [to_device(x, like) for x in by_rule]
            return namespace(like).stack(each, axis=1) if len(each) > 1 else each[0][:, None, :]

        nearness, scores = -stacked(distances) if self.nearest else None, stacked(deviances)
        scores *= -0.5
        scores += to_device(self.log_priors, like)
        return scores, nearness

    def _distances(self, index: int, block: _Block) -> tuple[Array, Array]:
        """d² + ln|S|, and d² alone where `nearest` needs it."""
        method, divisor = self.methods[index], self.specs[index].divisor
        if isinstance(method, ClosedForm) and block.weights is None:
            removed = removal_by_class(self.host_sums, divisor)
            deviances = method(block.X, block.codes, removed, by_class=True)
            return deviances, deviances
        s = self.sums
        codes = to_indices(block.codes, s.weights)
        weights = None if block.weights is None else to_device(block.weights, s.weights)
        removed = removal(s, codes, weights, self.one_copy, divisor)
        if isinstance(method, ClosedForm):
            deviances = method(block.X, codes, removed)
            return deviances, deviances
        distances, volumes = method(to_device(block.X.read_all(), s.weights), codes, removed)
        return distances + volumes, distances

    def _refit(self, rest: Scatter, rows: _HighLeverage, i: int) -> tuple[Array, Array]:
        """Row i's scores and minus its distances, by rules fitted to all the other rows."""
        s, weights = self.host_sums, rows.weights.copy()
        weights[i] = weights[i] - 1 if self.one_copy else 0
        training = scatter(rows.X, rows.codes, s.n_classes, weights, pooled=s.is_pooled) + rest
        scores, nearness = np.full((2, *self.log_priors.shape), np.nan)
        for j, (spec, rule) in enumerate(zip(self.specs, self.rules, strict=True)):
            if spec.shrinkage is not None:
                spec = spec._replace(shrinkage=Intensities(to_host(rule.model.shrinkage)))
            spec = spec._replace(priors=to_host(rule.priors), costs=None)
            with quietly():
                found = attempt(fit_rule, training, spec)
            if isinstance(found, Rule):
                nearness[j] = -found.mahalanobis(rows.X[i : i + 1])[0]
                log_densities = (nearness[j] - found.model.log_determinants) / 2
                scores[j] = log_priors(found.priors) + log_densities
        return scores, nearness

    def _without(self, rows: NDArray[Any], chunk: LabelledRows, start: int) -> Scatter:
        n = chunk.table.n
        weights = np.ones(n, bool) if chunk.weights is None else chunk.weights.copy()
        weights[rows[(rows >= start) & (rows < start + n)] - start] = 0
        others = chunk.with_classes(self.found.classes)._replace(weights=weights)
        return others.scatter(self.host_sums.is_pooled).to_host()
