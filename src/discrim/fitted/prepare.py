"""The fitted record of `Prepare`: what fills each column's gaps, and its indicators."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple, Self, cast

import numpy as np

from ..data.columns import ColumnMatcher
from ..data.conventions import Conventions
from ..data.frames import NamedColumns
from ..data.inputs import is_streamed, source_of, unread
from ..data.labelled import LabelledRows
from ..data.labels import Encoded, OneGroup
from ..data.raw import RawReader, RawTable
from ..data.raw_choice import RawChoice, choose_raw
from ..data.sources import Source
from ..data.texts import plain_spelling, reads_as_number, warn_of_spellings
from ..normal.diagnosis import NO_ROWS
from ..preprocessing.gaps import PARTS, UNUSED, Filling, gaps_are_tied_to_groups
from ..preprocessing.histograms import Histograms
from ..preprocessing.levels import NEW, Levels, pooled_levels
from ..preprocessing.raw_counts import RawCounts
from ..rows.design import Design
from ..rows.indicator_table import IndicatorTable, LevelCodes
from ..runtime.arrays import Indices, numerical
from ..runtime.errors import DiscrimError, Names, Status, check_choice, listing, warn
from .base import Settings, floats, require
from .coder import is_most
from .columnwise import ExpandingFit
from .training import Training, of_raw_table

MOST_DISTINCT = 1_000_000  # categories of one column, which are all counted in memory
MOST_LEVELS = 5000
DEFAULT_LEVELS = 250
_MOST_SPELLINGS = 1000  # among more categories, similar spellings are not looked for
_RARE_COUNT, _RARE_SHARE = 20, 0.02  # by default, a rare level is below both


class RawData(NamedTuple):
    """Labelled rows of a raw table, and what its columns were taken to hold."""

    choice: RawChoice
    reader: RawReader
    y: Any
    weights: Any

    @classmethod
    def of(cls, settings: Settings, X: Any, y: Any, weights: Any) -> "RawData":
        _check(settings)
        choice = choose_raw(X, y, weights, settings["variables"], settings["categorical"])
        matcher = ColumnMatcher(choice.columns, choice.used, "Prepare")
        texts = [j for j, is_text in choice.categorical.items() if is_text]
        reader = RawReader(matcher, dict.fromkeys(choice.categorical, ()), texts=texts)
        if not is_streamed(choice.X, y):
            choice = choice._replace(X=reader.encoded(choice.X))
        return cls(choice, reader, y, weights)

    def source(self, reader: RawReader, missing: str) -> Source:
        y = OneGroup() if self.y is None else self.y
        return source_of(self.choice.X, y, self.weights, missing, reader)

    def gathered(self, missing: str) -> tuple[NamedColumns, Any, Any]:
        """X, y and the weights in memory. A column that is not used is empty."""
        data = self.source(self.reader, missing).gathered()
        return self.reader.as_frame(data.table), data.classes[data.codes], data.weights

    def without_rows(self) -> "RawData":
        return RawData(self.choice._replace(X=None), self.reader, None, None)

    def add(self, these: RawCounts, those: RawCounts) -> RawCounts:
        both = these + those
        for j, counts in zip(self.reader.categorical, both.levels, strict=True):
            if len(counts) > MOST_DISTINCT:
                raise DiscrimError(
                    f"There are more than {MOST_DISTINCT:,} categories in "
                    f"{Names(self.choice.columns.names).column(j)}, so it looks like an id. "
                    "Leave it out, by listing the variables."
                )
        return both


def _check(settings: Settings) -> None:
    check_choice("gap_indicators", settings["gap_indicators"], ("informative", "all", "none"))
    least, most = settings["min_count"], settings["max_levels"]
    if least is not None and not (isinstance(least, Real) and float(least) >= 0):
        raise DiscrimError(f"min_count must be a number, 0 or more; got {least!r}.")
    if not isinstance(most, Integral) or not 1 <= int(most) <= MOST_LEVELS:
        raise DiscrimError(f"max_levels must be a whole number, 1 to {MOST_LEVELS}; got {most!r}.")


def _count(chunk: LabelledRows, _: int) -> RawCounts:
    return RawCounts.of(chunk)


class PrepareFit(ExpandingFit):
    each: list[Filling | Levels]

    @classmethod
    def fit(cls, settings: Settings, data: RawData) -> Self:
        source = data.source(data.reader, "drop")
        counts = source.reduce_and_sample(_count, data.without_rows().add)
        fitted = cls.from_counts(settings, data, counts)
        for j, levels in zip(data.reader.categorical, counts.levels, strict=True):
            fitted._report_spellings(j, levels)
        return replace(fitted, training=fitted._training(data.reader, counts, source))

    def _training(self, reader: RawReader, counts: RawCounts, source: Source) -> Training | None:
        categorical, scale = {}, counts.cases_per_weight
        for j, levels in zip(reader.categorical, counts.levels, strict=True):
            texts = list(filter(None, levels))
            places = self.places(j, texts, None)
            cases = scale * np.array([levels[x] for x in texts])
            categorical[j] = Histograms.of_categories(places, cases, scale * levels[""])
        gaps = counts.numbers.gaps.sum(axis=0) / counts.weight
        return of_raw_table(source.sample(), self.columns.width, reader.numeric, categorical, gaps)

    @classmethod
    @numerical
    def from_counts(cls, settings: Settings, data: RawData, counts: RawCounts) -> Self:
        if not counts.rows:
            raise DiscrimError(NO_ROWS)
        cases, least = counts.weight * counts.cases_per_weight, settings["min_count"]
        least = min(_RARE_COUNT, _RARE_SHARE * cases) if least is None else least
        # A count that equals the limit must not fall below it by the order of summation.
        least = (1 - 1e-9) * least / counts.cases_per_weight
        each: list[Filling | Levels] = [UNUSED] * data.choice.columns.width
        fillings = _fillings(counts, least, settings["gap_indicators"])
        for j, filling in zip(data.reader.numeric, fillings, strict=True):
            each[j] = filling
        for j, levels in zip(data.reader.categorical, counts.levels, strict=True):
            each[j] = pooled_levels(
                levels, least, settings["max_levels"], data.choice.categorical[j]
            )
        fitted = cls(data.choice.columns, settings, each)
        fitted._report_lost_columns(data.choice.used)
        return fitted

    def _report_spellings(self, j: int, texts: Collection[str]) -> None:
        """Of the first category that is spelled much like a frequent one."""
        frequent = {plain_spelling(x): x for x in cast(Levels, self.each[j]).categories}
        for text in sorted(filter(None, texts)) if len(texts) <= _MOST_SPELLINGS else ():
            if (other := frequent.get(plain_spelling(text), text)) != text:
                warn_of_spellings(f"In X, {Names(self.columns.names).column(j)}", text, other)
                return

    def _report_lost_columns(self, chosen: Sequence[int]) -> None:
        used, names = set(self.used_columns()), Names(self.columns.names)
        lost = [f"{names.column(j)} {why_lost(self.each[j])}" for j in chosen if j not in used]
        if not used:
            raise DiscrimError(f"No column can be used: {listing(lost, 20)}.", Status.NO_SPREAD)
        if lost:
            warn(f"Not used: {listing(lost, 20)}.")

    def used_columns(self) -> list[int]:
        return sorted(set(self.inputs().tolist()))

    @cached_property
    def raw_reader(self) -> RawReader:
        """It gives a `RawTable` of the used columns."""
        return RawReader(self.matcher, self.known_categories())

    def known_categories(self) -> dict[int, Collection[str]]:
        each = ((j, self.each[j]) for j in self.used_columns())
        return {j: {*x.categories, *x.rare} for j, x in each if isinstance(x, Levels)}

    @cached_property
    def reader(self) -> RawReader:
        """It gives a table of the outputs."""
        return self.raw_reader.then(self.table)

    @cached_property
    def names(self) -> list[Any]:
        """Of the outputs."""
        names = self.columns.names or [f"x{j}" for j in range(self.columns.width)]
        return self.output_names(names)

    @cached_property
    def design(self) -> Design:
        reader = self.raw_reader
        return design_of(self.each, reader.numeric, reader.categorical)

    def table(self, raw: RawTable) -> IndicatorTable:
        pairs = zip(self.raw_reader.categorical, raw.categories, strict=True)
        categories = [self._level_codes(j, column, raw) for j, column in pairs]
        table = IndicatorTable(raw.numbers, categories, self.design, self.names)
        table.missing = raw.missing
        return table

    def places(self, j: int, texts: Sequence[str], conventions: Conventions | None) -> Indices:
        return cast(Levels, self.each[j]).places(texts, self.synonyms(j, conventions))

    def _level_codes(self, j: int, column: Encoded, raw: RawTable) -> LevelCodes:
        found, texts = self.each[j], column.classes.tolist()
        assert isinstance(found, Levels)
        places = self.places(j, texts, raw.conventions)
        if len(texts) and (places == NEW).all() and is_most(*[raw.n - column.n_missing] * 2):
            self._report_other_coding(j, found, texts)
        return LevelCodes(column.codes, found.levels_at(places))

    def _report_other_coding(self, j: int, found: Levels, texts: list[str]) -> None:
        """Every row has a new category, unless it is a rare one that the fit did not keep."""
        if len(found.rare) < found.n_rare:
            return
        message = (
            f"In {Names(self.columns.names).column(j)}, the fit saw "
            f"{listing(map(repr, found.categories))}, but these rows have only "
            f"{listing(map(repr, texts))}."
        )
        if all(map(reads_as_number, texts)) and not any(map(reads_as_number, found.categories)):
            raise DiscrimError(
                f"{message} It held text, and now holds numbers.", Status.OUT_OF_RANGE
            )
        warn(f"{message} Are they coded in another way?")

    def transform(self, X: Any) -> Any:
        return unread(X, self.reader, self.names)

    @staticmethod
    def column_from_state(stored: Any) -> Filling | Levels:
        if "parts" in stored:
            mean, share, parts = Filling(**stored)
            require(parts == [part for part in PARTS if part in parts], "the outputs")
            return Filling(float(floats(mean)), float(floats(share)), parts)
        names, shares, indicated, is_text, rare, n_rare = Levels(**stored)
        valid = all(type(i) is int and 0 <= i < len(names) + 2 for i in indicated)
        require(
            valid and len(set(indicated)) == len(indicated) <= MOST_LEVELS + 1, "the categories"
        )
        texts = list(map(str, names)), list(map(str, rare))
        return Levels(
            texts[0],
            floats(shares, len(names) + 2),
            indicated,
            bool(is_text),
            texts[1],
            int(n_rare),
        )


def design_of(each: Sequence[Any], numeric: Sequence[int], categorical: Sequence[int]) -> Design:
    """For a `RawTable` that has these columns."""
    outputs: dict[int, Sequence[int]] = {}
    for i, j in enumerate(numeric):
        outputs[j] = [i + len(numeric) * PARTS.index(part) for part in each[j].parts]
    start = 2 * len(numeric)
    for j in categorical:
        outputs[j] = range(start, start := start + len(each[j].indicated))
    fills = np.array([each[j].mean for j in numeric], float)
    in_order = np.array([output for j in sorted(outputs) for output in outputs[j]], np.intp)
    return Design(fills, [each[j].numbers() for j in categorical], in_order)


def _fillings(counts: RawCounts, least: float, indicators: str) -> list[Filling]:
    found, sizes = counts.numbers, np.array(list(counts.groups.values()))
    gaps = found.gaps.sum(axis=0)
    marked = (gaps > 0) & (indicators != "none")
    if indicators == "informative" and np.count_nonzero(sizes) < 2:
        marked &= gaps >= least
    elif indicators == "informative" and marked.any():
        scale = counts.cases_per_weight
        marked &= gaps_are_tied_to_groups(found.gaps * scale, sizes * scale)
    # Rounding must not give a constant column some spread.
    means = np.clip(found.means, found.lowest, found.highest).tolist()
    shares = (gaps / counts.weight).tolist()
    return [
        Filling(mean, share, list(PARTS[: 1 + int(has_indicator)]))
        if filled
        else Filling(0.0, 1.0, [])
        for mean, share, has_indicator, filled in zip(
            means, shares, marked, found.filled, strict=True
        )
    ]


def why_lost(found: Filling | Levels) -> str:
    if isinstance(found, Filling) or found.shares[-1] == 1:
        return "is empty"
    return "has only one frequent category" if found.categories else "has only rare categories"
