"""What the user is told about the columns that were not chosen as variables."""

from collections.abc import Mapping
from typing import Any

from ..runtime.errors import DiscrimError, listing, warn

NOT_NUMERIC = "not numeric"
IDENTIFIER = "identifies the rows"
WEIGHT = "weights the rows"
_LEADS = {
    IDENTIFIER: "Not used, as they seem to number or name the rows",
    WEIGHT: "Not used, as it holds the weights of the cases",
}


def describe_unused(reasons: Mapping[Any, str]) -> list[str]:
    """A sentence for each kind of reason."""
    listed: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        lead = _LEADS.get(reason, "Not used, as they do not hold numbers")
        detail = "" if reason in (*_LEADS, NOT_NUMERIC) else f" ({reason})"
        listed.setdefault(lead, []).append(f"{name!r}{detail}")
    return [f"{lead}: {listing(names, 20)}." for lead, names in listed.items()]


def _note(reasons: Mapping[Any, str]) -> str:
    advice = "To use a column, list it among the variables (--variables, or variables=)."
    return " ".join([*describe_unused(reasons), advice])


def mention_unused(reasons: Mapping[Any, str]) -> None:
    if reasons:
        warn(_note(reasons))


def no_variables(table: str, reasons: Mapping[Any, str]) -> DiscrimError:
    message = f"{table} has no numeric column to use as a variable."
    return DiscrimError(f"{message} {_note(reasons)}" if reasons else message)
