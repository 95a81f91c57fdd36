"""Columns that are not variables by default, and what the user is told about them.

A column that numbers the rows of a table sorted by group separates the groups perfectly, and says
nothing about a new case. The same rules apply to frames and to files.
"""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError, listing, warn

NOT_NUMERIC = "not numeric"
IDENTIFIER = "identifies the rows"
WEIGHT = "weights the rows"
AUTO = "auto"  # among the categorical columns: all those of text, unless a column has this name
TO_USE_TEXT = 'A study uses all the columns of text with categorical="auto" (--categorical auto).'
_OPENINGS = {
    IDENTIFIER: "Not used, as they seem to number or name the rows",
    WEIGHT: "Not used, as it holds the weights of the cases",
}
FirstValues = Callable[[int], Floats]  # the first values of a column, up to a given count

FIRST_ROWS, _MOST_ROWS = 1000, 100_000  # more than the first rows are read only if in doubt
_SHORTEST_COUNTER = 10  # fewer values may be evenly spaced by chance
_MANY = 20
_CLEARLY_AN_ID, _MAYBE_AN_ID = 1e-6, 1e-4  # probabilities that a measurement would repeat no value

# What pandas, Polars and Dask call a column of row labels that had no name.
_STORED_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__|level_0")
_CASE = (
    "(row|case|obs|observation|record|serial|seq|sequence|sample|specimen|subject|subj|person|"
    "participant|respondent|patient|student|employee|member|customer|cust|client|user|passenger|"
    "account|order|invoice|ticket|transaction|loan|policy|item|product|ref|reference)"
)
_ID = re.compile(rf"(.+ )?(id|uid|uuid|identifier)( no| nr| num| number)?|id .+|{_CASE}id|idnr?o?")
_LIKE_AN_ID = re.compile(
    rf"{_CASE}( ?(no|nr|num|number|code|key|index|idx|names?))?|index|idx|no|nr|key|code|seqn|#|№"
)
_MEASUREMENT = re.compile(
    r"\b(age|income|salary|wage|price|cost|amount|spend|count|score|height|weight|length|width|"
    r"size|dose|temperature|duration|distance|population|visit)s?\b"
)


def identifies_rows(name: Any, first_values: FirstValues, n: int) -> bool:
    """Whether a numeric column of about n rows is an id. Raises if that is unclear."""
    if _STORED_INDEX.fullmatch(str(name)):
        return True
    values = _whole_numbers(first_values(FIRST_ROWS))
    if len(values) < 2:
        return False
    words, distinct = _words(name), len(np.unique(values))
    if _ID.fullmatch(words):  # a case may have several rows
        return distinct == len(values) or distinct > _MANY
    if _LIKE_AN_ID.fullmatch(words) and distinct >= 0.9 * len(values):
        return True
    if _MEASUREMENT.search(words) or distinct < _SHORTEST_COUNTER:
        return False
    if distinct == len(values):
        return _is_numbering(name, values, first_values, n)
    if distinct >= _MANY and np.mean(np.diff(values) == 1) >= 0.9:
        raise _unclear(name, "it counts up by 1, and then starts again")
    return False


def _is_numbering(name: Any, values: Floats, first_values: FirstValues, n: int) -> bool:
    """Whether whole numbers that all differ are a numbering of the rows."""
    steps = np.diff(values)
    if np.mean(steps == np.median(steps)) >= 0.8:  # a counter, perhaps with a few rows deleted
        return True
    chance = _chance_of_no_repeat(values)
    enough = min(n, _MOST_ROWS)
    if chance >= _CLEARLY_AN_ID and n > len(values) and enough**2 > 10 * np.ptp(values):
        # Shuffled ids of a long table are far apart in its first rows.
        values = _whole_numbers(first_values(_MOST_ROWS))
        if len(values) < 2 or len(np.unique(values)) < len(values):
            return False
        chance = _chance_of_no_repeat(values)
    if chance < _CLEARLY_AN_ID:
        return True
    if chance < _MAYBE_AN_ID:
        raise _unclear(name, "its whole numbers are close together, and none is repeated")
    if len(values) >= _MANY and (steps > 0).all() and np.ptp(values) < 0.01 * values[0]:
        raise _unclear(name, "it rises in every row, from a large first number")
    return False


def _chance_of_no_repeat(values: Floats) -> float:
    """The birthday problem. No distribution over the same range gives a greater chance."""
    offsets = (values - values.min()).astype(np.int64)
    places = int(offsets.max() // np.gcd.reduce(offsets)) + 1
    return math.exp(np.log1p(-np.arange(len(values)) / places).sum())


def _whole_numbers(values: Floats) -> Floats:
    """The values that are not missing. The result is empty if any is not a whole number."""
    values = values[~np.isnan(values)]
    whole = (values == np.round(values)) & (np.abs(values) < 2**62)
    return values if whole.all() else values[:0]


def _words(name: Any) -> str:
    """PassengerId and passenger_id are both "passenger id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.sub(r"[\s_.-]+", " ", spaced).strip().lower()


def _unclear(name: Any, reason: str) -> DiscrimError:
    return DiscrimError(
        f"Column {name!r} may be an id or a measurement: {reason}. If it is an id, name it as the "
        "id (--id, or ids=). Otherwise, list the variables to use (--variables, or variables=)."
    )


def _note(reasons: Mapping[Any, str], offer_auto: bool) -> str:
    """A sentence for each kind of reason, and then advice."""
    listed: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        opening = _OPENINGS.get(reason, "Not used, as they do not hold numbers")
        detail = "" if reason in (*_OPENINGS, NOT_NUMERIC) else f" ({reason})"
        listed.setdefault(opening, []).append(f"{name!r}{detail}")
    note = "".join(f"{opening}: {listing(names, 20)}. " for opening, names in listed.items())
    note += "To use a column, list it among the variables (--variables, or variables=)."
    return f"{note} {TO_USE_TEXT}" if offer_auto and NOT_NUMERIC in reasons.values() else note


def warn_of_unused(reasons: Mapping[Any, str], offer_auto: bool = False) -> None:
    if reasons:
        warn(_note(reasons, offer_auto))


def no_variables(title: str, reasons: Mapping[Any, str], offer_auto: bool = False) -> DiscrimError:
    message = f"{title} has no numeric column to use as a variable."
    return DiscrimError(f"{message} {_note(reasons, offer_auto)}" if reasons else message)
