"""The indicators of a column of categories, with its rare categories pooled."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Floats, Indices
from ..runtime.errors import listing
from .categories import Indicators
from .gaps import GAP
from .spellings import places_among

OTHER = "(other)"
_MOST_REMEMBERED = 1000  # with more categories the rare ones may be names, which are not kept


class Levels(NamedTuple):
    """The levels are the `categories`, then all other categories as one, and last the gaps.

    One of the last two has a share of 0 if it was too rare. Its rows then get the column's mean.
    """

    categories: list[str]  # the frequent ones, with the reference first
    shares: Floats  # of each level
    indicated: list[int]  # the levels that have a column
    is_text: bool  # whether the fitted cells were text, and not numbers
    rare: list[str]  # the other categories of the fitted rows, unless there were very many

    @property
    def kind(self) -> str:
        return "indicators"

    @property
    def indicators(self) -> Indicators:
        return Indicators([*self.categories, OTHER, GAP], self.shares, self.indicated)

    def __str__(self) -> str:
        pooled = f"; rare: {listing(map(repr, self.rare))}" if self.rare else ""
        return f"{self.indicators}{pooled}" if self.indicated else "not used"

    def names(self, column: Any) -> list[Any]:
        return self.indicators.names(column)

    def numbers(self) -> Floats:
        """A row for each level."""
        return self.indicators.numbers()[:-1]

    def keeping(self, outputs: Sequence[int]) -> "Levels":
        return self._replace(indicated=self.indicators.keeping(outputs).indicated)

    def places(self, texts: Sequence[str], synonyms: Mapping[str, str]) -> Indices:
        """Each text's place among the frequent and then the rare categories, or -1 if it is new.

        Text must be equal. Numbers and codes of digits match by value: 01, 1 and 1.0 are one.
        """
        known = [*self.categories, *self.rare]
        if synonyms or not self.is_text or all(map(str.isdecimal, known)):
            return np.array(places_among(known, texts, synonyms), np.intp)
        places = dict(zip(known, range(len(known)), strict=True))
        return np.array([places.get(text, -1) for text in texts], np.intp)

    def levels_at(self, places: Indices) -> Indices:
        """The level at each of these places, and then that of a gap."""
        other = len(self.categories)
        return np.append(np.where(places < 0, other, np.minimum(places, other)), other + 1)

    def levels_of(self, texts: Sequence[str]) -> Indices:
        """The same for texts that are spelled as the fitted ones were."""
        return self.levels_at(self.places(texts, {}))


def pooled_levels(counts: Mapping[str, float], least: float, most: int, is_text: bool) -> Levels:
    """`counts` has the gaps under "". A level needs a count of `least`."""
    candidates = [text for text, count in counts.items() if text and count >= least]
    frequent = sorted(candidates, key=lambda text: (-counts[text], text))[:most]
    # The largest level is the most stable reference. Of two, "no" or False comes first.
    categories = sorted(frequent) if len(frequent) <= 2 else frequent[:1] + sorted(frequent[1:])
    others = counts.keys() - {"", *categories}
    rest = np.array([np.sort([counts[text] for text in others]).sum(), counts.get("", 0)])
    sizes = np.append([counts[text] for text in categories], np.where(rest >= least, rest, 0))
    indicated = np.flatnonzero(sizes).tolist()[1:]
    rare = sorted(others) if indicated and len(counts) <= _MOST_REMEMBERED else []
    return Levels(categories, sizes / (sizes.sum() or 1), indicated, is_text, rare)
