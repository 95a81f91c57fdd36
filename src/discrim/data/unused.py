"""What the user is told about the columns that were not chosen as variables."""

from collections.abc import Mapping
from typing import Any

from ..runtime.errors import DiscrimError, listing, warn

NOT_NUMERIC = "not numeric"
IDENTIFIER = "identifies the rows"
WEIGHT = "weights the rows"
_OPENINGS = {
    IDENTIFIER: "Not used, as they seem to number or name the rows",
    WEIGHT: "Not used, as it holds the weights of the cases",
}


def _note(reasons: Mapping[Any, str]) -> str:
    """A sentence for each kind of reason, and then advice."""
    listed: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        opening = _OPENINGS.get(reason, "Not used, as they do not hold numbers")
        detail = "" if reason in (*_OPENINGS, NOT_NUMERIC) else f" ({reason})"
        listed.setdefault(opening, []).append(f"{name!r}{detail}")
    note = "".join(f"{opening}: {listing(names, 20)}. " for opening, names in listed.items())
    return f"{note}To use a column, list it among the variables (--variables, or variables=)."


def mention_unused(reasons: Mapping[Any, str]) -> None:
    if reasons:
        warn(_note(reasons))


def no_variables(title: str, reasons: Mapping[Any, str]) -> DiscrimError:
    message = f"{title} has no numeric column to use as a variable."
    return DiscrimError(f"{message} {_note(reasons)}" if reasons else message)
