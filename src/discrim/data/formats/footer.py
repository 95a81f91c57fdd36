"""Rows of totals or means below a table, which are not cases."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...runtime.arrays import Floats
from ...runtime.errors import DiscrimError, listing, warn
from .contents import Columns
from .numbers import MARK_ROWS, decimal_mark, is_text, numbers_or_nan

_MOST_ROWS = 10
_FEWEST_CASES = 3
_FEWEST_CASES_WITHOUT_LABEL = 10  # among fewer, a case may be the sum of the others by chance
_MOST_COLUMNS_ADDED = 20

_TOTAL = (
    "(?:sub-?)?totals?|totale|totaal|totalt|sums?|summe|somme|suma|soma|summa|gesamt|insgesamt|"
    "gesamtergebnis|razem|toplam|итого|всего|сумма|合计|总计|合計|総計|합계"
)
_STATISTIC = (
    "means?|median|sd|std|stdev|st[. ]+dev|std[. ]+dev|standard deviation|mittelwert|среднее"
)
# These are also ordinary names and categories, so they count only if the numbers agree.
_COMMON_WORDS = (
    "averages?|avg|moyenne|media|promedio|平均|min|minimum|max|maximum|count|n|all|overall"
)
_SUMMARY = re.compile(rf"(?i)(?:grand |overall )?(?:{_TOTAL}|{_STATISTIC})\W*(?:\(.*\))?")
_MAYBE_SUMMARY = re.compile(rf"(?i)\b(?:{_TOTAL}|{_STATISTIC}|{_COMMON_WORDS})\b")


class _Candidate(NamedTuple):
    """One of the last rows, which may be a summary."""

    row: int  # in the last batch
    label: str  # "" if it has none


class Footer:
    """Removes summary rows from the end of a table. `read` streams all its columns."""

    def __init__(self, title: str, read: Callable[[], Iterator[Columns]]) -> None:
        self._title, self._read = title, read
        self._warned = False

    def removed_from(self, batches: Iterator[Columns]) -> Iterator[Columns]:
        """Each batch is held back until the next one shows that it is not the last."""
        held = next(batches, None)
        if held is None:
            return
        for batch in batches:
            if len(batch[0]) <= _MOST_ROWS:  # a footer may lie partly in each
                held = [pa.concat_arrays(pair) for pair in zip(held, batch, strict=True)]
            else:
                yield held
                held = batch
        yield self.removed_from_last(held)

    def removed_from_last(self, last: Columns) -> Columns:
        candidates = _candidates(last)
        summaries = self._summaries(last, candidates) if candidates else []
        if not summaries:
            return last
        if not self._warned:  # the file may be read several times
            self._warned = True
            rows = listing(repr(row.label) if row.label else "a row of sums" for row in summaries)
            warn(f"Left out, as a summary of the other rows: {rows}, at the end of {self._title}.")
        end = summaries[0].row
        while end and not any(column[end - 1].is_valid for column in last):
            end -= 1
        return [column.slice(0, end) for column in last]

    def _summaries(self, last: Columns, candidates: list[_Candidate]) -> list[_Candidate]:
        """The candidates, starting from the first whose numbers are the sums or the means."""
        top = candidates[0].row
        mark = decimal_mark(column[max(top - MARK_ROWS, 0) :] for column in last[:100])
        numbers = (numbers_or_nan(column.slice(top), mark) for column in last)
        places = [j for j, x in enumerate(numbers) if np.isfinite(x).any()][:_MOST_COLUMNS_ADDED]
        if not places:
            return []
        tail = _matrix([last[j][top:] for j in places], mark)
        sums, counts = np.zeros(len(places)), np.zeros(len(places))
        for batch in self._read():
            values = _matrix([batch[j] for j in places], mark)
            sums += np.nansum(values, axis=0)
            counts += np.isfinite(values).sum(axis=0)
        for start, first in enumerate(candidates):
            below = tail[first.row - top :]
            above = sums - np.nansum(below, axis=0)
            means = above / np.maximum(counts - np.isfinite(below).sum(axis=0), 1)
            for row, label in candidates[start:]:
                values = tail[row - top]
                is_sum = _agree(values, above) and not _agree(values, means)
                if is_sum or (label and _agree(values, means)):
                    return candidates[start:]
        for row, label in candidates:
            if _SUMMARY.fullmatch(label) and np.isfinite(tail[row - top]).any():
                raise DiscrimError(
                    f"At the end of {self._title}, the row labelled {label!r} looks like a summary "
                    "of the other rows. Remove it. If it is a case, move it above another case."
                )
        return []


def _matrix(columns: Columns, mark: str | None) -> Floats:
    values = np.column_stack([numbers_or_nan(column, mark) for column in columns])
    return np.where(np.isinf(values), np.nan, values)


def _agree(shown: Floats, exact: Floats) -> bool:
    """Whether most of the numbers shown are the exact ones, rounded to some number of digits."""
    roundings = [exact, *(np.round(exact, digits) for digits in range(7))]
    same = np.any([np.isclose(shown, x, rtol=1e-6, atol=0) for x in roundings], axis=0)
    usable = np.isfinite(shown) & (shown != 0)  # any small mean may be rounded to 0
    return bool(2 * (same & usable).sum() > usable.sum())


def _candidates(last: Columns) -> list[_Candidate]:
    """The rows below the last one that looks like a case. Rows without numbers are skipped."""
    n = len(last[0])
    top = max(n - _MOST_ROWS, _FEWEST_CASES)
    texts = [(column, _cells(column[top:])) for column in last if is_text(column)]
    found: list[_Candidate] = []
    for row in reversed(range(top, n)):
        if not any(_has_a_digit(column[row]) for column in last):
            continue
        cells = ((column, tail[row - top]) for column, tail in texts)
        label = next((cell for column, cell in cells if _is_a_summary_label(cell, column)), "")
        if not label and not _may_be_unlabelled_sums(last, row, top):
            break
        found.insert(0, _Candidate(row, label.strip()))
    return found


def _cells(column: pa.Array) -> list[str]:
    """Text in the wrong encoding is an error only in the columns that are used."""
    return [(cell or b"").decode(errors="replace") for cell in column.cast(pa.binary()).to_pylist()]


def _has_a_digit(cell: pa.Scalar) -> bool:
    if not cell.is_valid or not pa.types.is_string(cell.type):
        return bool(cell.is_valid)
    return re.match(rb"\W*\d", cell.as_buffer().to_pybytes()) is not None


def _is_a_summary_label(cell: str, column: pa.Array) -> bool:
    """A word that other rows have too is a category, as in "good", "average" and "poor"."""
    return bool(_MAYBE_SUMMARY.search(cell) and pc.sum(pc.equal(column, cell)).as_py() == 1)


def _may_be_unlabelled_sums(last: Columns, row: int, top: int) -> bool:
    """Whether a row without a label differs enough from the cases that it may hold their sums."""
    if row < _FEWEST_CASES_WITHOUT_LABEL:
        return False
    if any(_lacks_its_label(column, row, top) for column in filter(is_text, last)):
        return True
    start = max(row - 100, 0)
    pieces = [x[start : row + 1] for x in last[:_MOST_COLUMNS_ADDED] if _has_a_digit(x[row])]
    pieces = [x for x in pieces if not is_text(x) or pc.all(pc.string_is_ascii(x)).as_py()]
    if not pieces:
        return False
    sizes = np.abs(np.nan_to_num(_matrix(pieces, decimal_mark(pieces))))
    return bool(np.mean(sizes[-1] > 2 * sizes[:-1].max(axis=0)) >= 0.5)


def _lacks_its_label(column: pa.Array, row: int, top: int) -> bool:
    """Whether a column of words, filled in all the rows above the last ones, is empty here."""
    return not (column[row].is_valid or _has_a_digit(column[0]) or column[:top].null_count)
