"""Which level each cell of a column of categories has, as lists that SQL and ONNX can search.

The lists are made by asking the fitted step about each usual spelling of its categories.
"""

import contextlib
import datetime
import math
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..data.conventions import Conventions
from ..data.labels import as_text
from ..data.texts import MISSING_CELLS
from ..fitted.columnwise import ExpandingFit
from ..preprocessing.levels import GAP_PLACE, Levels
from ..preprocessing.spellings import places_among

_TRUTH_VALUES = {"false": 0.0, "true": 1.0}


class Span(NamedTuple):
    """The numbers from `low` to `high`, with both ends."""

    low: float
    high: float
    level: int


class Matching(NamedTuple):
    """A trimmed cell is looked up in the first three fields, in order."""

    texts: dict[str, int]
    any_case: dict[str, int]  # in lower case
    spans: list[Span]  # for a cell that is a number
    new: int  # the level of any other cell. That of a gap is the next, and the last
    seen: Collection[str]  # the fitted categories, with the rare ones
    is_text: bool  # false if the categories are numbers or booleans
    takes_numbers: bool  # also true of text that has value labels, whose codes are numbers

    @property
    def gap(self) -> int:
        return self.new + 1

    @classmethod
    def of(cls, step: ExpandingFit, j: int) -> "Matching":
        found, synonyms, name = step.each[j], step.synonyms(j, None), step.input_names[j]
        conventions, new = step.columns.conventions or Conventions(), len(found.categories)
        blank = {""} - set(found.categories)  # Coder takes a frame's blanks for a category

        def levels(texts: Iterable[str]) -> dict[str, int]:
            """Of those texts that are not new."""
            cells = list(map(as_text, texts := list(texts)))
            if isinstance(found, Levels):
                places = found.places(cells, synonyms).tolist()
            else:
                places = places_among(found.categories, cells, synonyms)
            gaps = [cell in blank or conventions.means_missing(name, cell) for cell in cells]
            gaps = [gap or at == GAP_PLACE for gap, at in zip(gaps, places, strict=True)]
            each = zip(texts, places, gaps, strict=True)
            return {x: new + 1 if gap else at for x, at, gap in each if gap or 0 <= at < new}

        names = [*found.categories, *synonyms, *conventions.missing_cells(name), ""]
        names += [*MISSING_CELLS, *_TRUTH_VALUES]
        texts = levels(spelling for name in names for spelling in _spellings(name))
        spans = [Span(*ends, new + 1) for ends in conventions.missing_numbers(name)]
        is_text = found.is_text if isinstance(found, Levels) else _are_words(found.categories)
        spans += _spans(texts, levels, new, is_text)
        kind = is_text, not is_text or bool(synonyms)
        return cls(texts, _any_case(texts, levels), spans, new, step.known_categories()[j], *kind)


Asking = Callable[[Iterable[str]], dict[str, int]]


def as_number(text: str) -> float:
    """NaN for a text that is not a number."""
    try:
        return float(_TRUTH_VALUES.get(text.lower(), text))
    except ValueError:
        return math.nan


def usual_cases(text: str) -> list[str]:
    return [text, text.upper(), text.capitalize(), text.title()]


def _are_words(categories: Sequence[str]) -> bool:
    """Codes such as 007 are words too."""
    return any(
        not math.isfinite(as_number(x)) or (x.startswith("0") and x[1:2].isdigit())
        for x in categories
    )


def _spellings(text: str) -> Iterator[str]:
    yield from (text, unicodedata.normalize("NFD", text))
    if (number := as_number(text)) in (0, 1):
        yield from (str(int(number)), list(_TRUTH_VALUES)[int(number)])
    elif math.isfinite(number):
        yield text.replace(".", ",")
    else:
        with contextlib.suppress(ValueError):
            time = datetime.datetime.fromisoformat(text)
            yield from (str(time), time.isoformat(), str(time.date()))


def _any_case(texts: dict[str, int], levels: Asking) -> dict[str, int]:
    """The texts that keep their level in upper and in lower case, and in a mixture."""
    cases = {
        x: [x.lower(), x.upper(), x.title().swapcase()] for x in texts if x.lower() != x.upper()
    }
    found = levels(case for each in cases.values() for case in each)
    same = (x for x, each in cases.items() if all(found.get(case) == texts[x] for case in each))
    return {x.lower(): texts[x] for x in same}


def _spans(texts: dict[str, int], levels: Asking, new: int, is_text: bool) -> list[Span]:
    """Whole numbers must be equal. A fraction may differ after 6 digits, as a float32 does."""
    values = (as_number(x.replace(",", ".")) for x, level in texts.items() if level < new)
    # A longer code is matched as text, since its neighbours are rounded to the same float.
    numbers = sorted({x for x in values if abs(x) < 2**53})
    # Among texts, a number has a level only if it has that level however it is written.
    written = {f"{x:.17e}" if is_text else as_text(x): x for x in numbers}
    points = [Span(written[x], written[x], level) for x, level in levels(written).items()]
    wide = [_same_six_digits(point) for point in points if not point.low.is_integer()]
    inside = {repr(0.4321 * span.low + 0.5679 * span.high): span for span in wide}
    return points + [inside[x]._replace(level=level) for x, level in levels(inside).items()]


def _same_six_digits(point: Span) -> Span:
    rounded = f"{point.low:.5e}"
    half = 5 * 10.0 ** (int(rounded.partition("e")[2]) - 6)
    return point._replace(low=float(rounded) - half, high=float(rounded) + half)
