"""A table of filled numbers and of indicators, kept as the raw numbers and one code a category.

Reducing counts pairs of levels, and a linear rule looks up each level's score. Their time does not
grow with the number of indicators. `read` defines their results.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import Array, Flags, Floats, Indices
from ..runtime.errors import DiscrimError, Names
from ..runtime.kernels import cpu_kernel
from ..runtime.parallel import even_ranges, in_order
from .class_means import divide
from .cpu_reducing import reduce_with_cpu_kernel
from .design import Design
from .rounding import FLOAT64_EPS
from .scatter import reduce_by_a_kernel
from .score_function import Output, ScoreFunction
from .scoring import Postprocess, score_table
from .sums import Scatter
from .table import Table, placeholder

Rows = slice | Indices


class LevelCodes(NamedTuple):
    """Row i has the level `levels[codes[i]]`."""

    codes: NDArray[Any]
    levels: Indices


class IndicatorTable(Table):
    def __init__(
        self, numbers: Table, categories: Sequence[LevelCodes], design: Design, names: Any
    ) -> None:
        shape = numbers.n, len(design.outputs)
        super().__init__(placeholder(shape, np.float64), names, numbers.missing)
        self.numbers, self.categories, self.design = numbers, categories, design
        self.first_row, self.place = numbers.first_row, numbers.place

    def _changed(self, numbers: Table, rows: Rows, design: Design, names: Any) -> "IndicatorTable":
        categories = [x._replace(codes=x.codes[rows]) for x in self.categories]
        table = IndicatorTable(numbers, categories, design, names)
        table.missing = self.missing
        return table

    def with_design(self, design: Design, names: Any = None) -> "IndicatorTable":
        """Other columns from the same numbers and levels."""
        return self._changed(self.numbers, slice(None), design, names)

    def subset(self, rows: Array | None = None, columns: Array | None = None) -> "IndicatorTable":
        if columns is not None:
            names = Names(self.names).of_columns(columns).columns
            return self.with_design(self.design.keeping(columns), names).subset(rows)
        if rows is None:
            return self
        return self._changed(self.numbers.subset(rows), rows, self.design, self.names)

    def span(self, rows: slice, dtype: Any) -> Table:
        table = self._changed(self.numbers.span(rows, dtype), rows, self.design, None)
        table.missing = "drop"
        return table

    def complete_rows(self) -> Flags:
        return np.ones(self.n, bool)

    def resolution(self) -> list[float]:
        own = np.append(self.numbers.resolution(), FLOAT64_EPS)
        return list(own[np.minimum(self.design.outputs, self.numbers.p)])

    def read(self, rows: slice, dtype: Any) -> Array:
        return self._expanded(self.numbers.read(rows, dtype), rows)

    def gather(self, rows: Array, dtype: Any) -> Array:
        return self._expanded(self.numbers.gather(rows, dtype), rows)

    def _expanded(self, numbers: Floats, rows: Rows) -> Floats:
        by_column = np.empty((self.p, len(numbers)), numbers.dtype)
        self.fill(numbers, by_column, self.design.dense)
        for (places, lookup), (codes, levels) in zip(
            self.design.looked_up, self.categories, strict=True
        ):
            own = levels.take(codes[rows]).astype(np.int32)
            if kernel := cpu_kernel("indicators", self.n, self.p):
                kernel.look_up(numbers.dtype)(own, lookup, places, by_column)
            else:
                by_column[places] = lookup[own].T
        return by_column.T

    def fill(self, numbers: Floats, by_column: Floats, places: Indices) -> None:
        """Write the dense outputs of some rows to these places."""
        outputs, fills = self.design.outputs[self.design.dense], self.design.fills
        if kernel := cpu_kernel("indicators", self.n, self.p):
            kernel.fill(numbers.dtype)(numbers, fills, outputs, places, by_column)
            return
        for place, output in zip(places, outputs, strict=True):
            gaps = np.isnan(column := numbers[:, output % len(fills)])
            by_column[place] = (
                np.where(gaps, fills[output], column) if output < len(fills) else gaps
            )

    def levels(self, rows: slice) -> NDArray[np.int32]:
        """Categories x rows, with the levels of all the categories numbered in turn."""
        found = np.empty((len(self.categories), rows.stop - rows.start), np.int32)
        for out, (codes, _), levels in zip(found, self.categories, self._in_turn, strict=True):
            levels.take(codes[rows], out=out, mode="wrap")
        return found

    @functools.cached_property
    def _in_turn(self) -> list[NDArray[np.int32]]:
        pairs = zip(self.categories, self.design.first_levels, strict=False)
        return [(x.levels + start).astype(np.int32) for x, start in pairs]


class _DensePart(Table):
    """The dense outputs; and then, with `level_scores`, their sum over each row's levels."""

    def __init__(self, whole: IndicatorTable, kernel: Any, level_scores: Floats) -> None:
        self._whole, self._kernel, self._level_scores = whole, kernel, level_scores
        self._places = np.arange(len(whole.design.dense))
        shape = whole.n, len(self._places) + level_scores.shape[1]
        super().__init__(placeholder(shape, whole.dtype), None, whole.missing)

    def resolution(self) -> list[float]:
        own = np.array(self._whole.resolution())[self._whole.design.dense]
        return [*own, *[FLOAT64_EPS] * (self.p - len(own))]

    def read(self, rows: slice, dtype: Any) -> Array:
        whole, count = self._whole, rows.stop - rows.start
        by_column = np.empty((self.p, count + 8), dtype)  # padding avoids cache conflicts
        whole.fill(whole.numbers.read(rows, dtype), by_column, self._places)
        if len(sums := by_column[len(self._places) :]):
            self._kernel.add_levels(np.dtype(dtype))(whole.levels(rows), self._level_scores, sums)
        return by_column[:, :count].T


@score_table.register
def _score(
    table: IndicatorTable, function: ScoreFunction, output: Output, postprocess: Postprocess
) -> Array:
    as_dense, dense = score_table.dispatch(Table), table.design.dense
    k, kernel = function.bias.shape[0], cpu_kernel("indicators", table.n, table.p)
    if not kernel or function.points is not None or len(dense) + k > table.p:
        return as_dense(table, function, output, postprocess)
    slopes, origin = function.matrices[0], function.origin
    centre = np.delete(origin, dense) @ np.delete(slopes, dense, axis=0)
    summed = replace(
        function,
        origin=np.append(origin[dense], centre),
        matrices=np.vstack([slopes[dense], np.eye(k)])[None],
        triangular=False,
    )
    try:
        part = _DensePart(table, kernel, table.design.of_levels(slopes))
        return as_dense(part, summed, output, postprocess)
    except DiscrimError:  # raise it again, with the names of the table's own columns
        return as_dense(table, function, output, postprocess)


@reduce_by_a_kernel.register
def _reduce(
    table: IndicatorTable, codes: Array, weights: Array, classes: int, pooled: bool, parts: int
) -> list[Scatter] | None:
    design, d = table.design, len(table.design.dense)
    if not (kernel := cpu_kernel("indicators", table.n, table.p)):
        return reduce_by_a_kernel.dispatch(Table)(table, codes, weights, classes, pooled, parts)
    levels, matrices = int(design.first_levels[-1]), parts if pooled else parts * classes
    dense = _DensePart(table, kernel, np.zeros((levels, 0 if d else 1)))  # a table needs a column
    reduce = cpu_kernel("reduce", table.n, table.p)
    each = reduce_with_cpu_kernel(reduce, dense, codes, weights, classes, pooled, parts)
    if not levels:
        return each
    anchors = np.concatenate([s.anchors for s in each])
    offsets = np.concatenate([s.offsets for s in each])

    def count(rows: slice) -> Any:
        tables = kernel.CrossTables(anchors, offsets, levels, matrices)
        for piece in dense.blocks(rows):
            own = None if weights is None else np.require(weights[piece], np.float64, ["C", "A"])
            piece_codes = np.require(codes[piece], np.intp, ["C", "A"])
            tables.add(dense.read(piece, np.float64), table.levels(piece), piece_codes, own)
        return tables

    # The ranges depend on the shape alone, so the bits do not depend on the threads.
    most = min(table.n / max(2**15, matrices * levels**2 / 8), 16)
    tables = functools.reduce(
        kernel.CrossTables.merged, in_order(count, even_ranges(table.n, most))
    )
    by_part = zip(each, *(np.split(x, parts) for x in tables.result()), strict=True)
    return [design.scatter(_with_levels(*part), np.eye(dense.p, d)) for part in by_part]


def _with_levels(dense: Scatter, totals: Floats, pairs: Floats, products: Floats) -> Scatter:
    """The scatter of the dense columns, and then of an indicator for each level.

    `totals` is the weight of each level in each class. For each matrix of cross-products, `pairs`
    is that of each two levels, and `products` each level's sum of the centred dense columns.
    """
    shares = divide(totals, dense.weights[:, None])
    by_matrix = len(pairs), -1, totals.shape[1]
    centred = pairs - totals.reshape(by_matrix).mT @ shares.reshape(by_matrix)
    return replace(
        dense,
        anchors=np.hstack([dense.anchors, np.zeros_like(shares)]),
        offsets=np.hstack([dense.offsets, shares]),
        products=np.block([[dense.products, products.mT], [products, centred]]),
    )
