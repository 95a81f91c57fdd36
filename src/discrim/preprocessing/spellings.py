"""Match cells to known categories. File formats write the same value in different ways."""

import collections
import contextlib
import datetime
import re
from collections.abc import Hashable, Mapping, Sequence

_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
# Some readers, such as DuckDB's, turn a column of these words into booleans.
TRUTH_WORDS = dict.fromkeys(["yes", "y", "t", "true"], True)
TRUTH_WORDS |= dict.fromkeys(["no", "n", "f", "false"], False)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?")


def places_among(
    categories: Sequence[str], texts: Sequence[str], synonyms: Mapping[str, str]
) -> list[int]:
    """Each text's place among the categories, or -1. `synonyms` pair value labels with codes.

    A text that equals no category matches the category with the same value, if there is only one.
    """
    places = {category: place for place, category in enumerate(categories)}
    if all(text in places for text in texts):
        return [places[text] for text in texts]
    by_value = _places_of_unique(list(map(_value, categories)))
    by_synonym = {_value(text): places[x] for text, x in synonyms.items() if x in places}
    by_value = by_synonym | by_value
    return [places.get(text, by_value.get(_value(text), -1)) for text in texts]


def places_among_words(categories: Sequence[str], texts: Sequence[str]) -> list[int]:
    """The same, where words must be equal. Only numbers and truth values match by value."""
    places = {category: place for place, category in enumerate(categories)}
    if all(text in places for text in texts):
        return [places[text] for text in texts]
    are_truths = all(category.casefold() in TRUTH_WORDS for category in categories)

    def value(text: str) -> Hashable:
        if are_truths and text.casefold() in TRUTH_WORDS:
            return float(TRUTH_WORDS[text.casefold()])
        return _value(text) if _NUMBER.fullmatch(text) else text

    by_value = _places_of_unique(list(map(value, categories)))
    return [places[x] if x in places else by_value.get(value(x), -1) for x in texts]


def _places_of_unique(values: list[Hashable]) -> dict[Hashable, int]:
    counts = collections.Counter(values)
    return {value: place for place, value in enumerate(values) if counts[value] == 1}


def _value(text: str) -> Hashable:
    """The same for True, TRUE and 1; for 2.5 and 2,50; and for a date and its midnight."""
    if (folded := text.casefold()) in _TRUTH_VALUES:
        return _TRUTH_VALUES[folded]
    with contextlib.suppress(ValueError):
        return int(text)  # a long code must keep every digit
    with contextlib.suppress(ValueError):
        number = float(text.replace(",", "."))
        return number if number.is_integer() else f"{number:.6g}"  # float32 has 6 exact digits
    with contextlib.suppress(ValueError):
        return datetime.datetime.fromisoformat(text)
    return folded
