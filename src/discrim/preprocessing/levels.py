"""The indicators of a column of categories, with its rare categories pooled."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.texts import MISSING_CELLS
from ..runtime.arrays import Floats, Indices
from ..runtime.errors import listing
from .categories import Indicators
from .gaps import GAP
from .spellings import places_among, places_among_words

OTHER = "(other)"
NEW, GAP_PLACE = -1, -2  # the places of texts that are no known category
_MOST_RARE_KEPT = 20  # more may be the names of people, which a model must not hold


class Levels(NamedTuple):
    """The levels are the `categories`, then all other categories as one, and last the gaps.

    One of the last two has a share of 0 if it was too rare. Its rows then get the column's mean.
    """

    categories: list[str]  # the frequent ones, with the reference first
    shares: Floats  # of each level
    indicated: list[int]  # the levels that have a column
    is_text: bool  # whether the fitted cells were text, and not numbers
    rare: list[str]  # the other categories of the fitted rows, unless there were many
    n_rare: int

    @property
    def kind(self) -> str:
        return "indicators"

    @property
    def indicators(self) -> Indicators:
        return Indicators([*self.categories, OTHER, GAP], self.shares, self.indicated)

    def __str__(self) -> str:
        pooled = f"; rare: {listing(map(repr, self.rare)) or self.n_rare}" if self.n_rare else ""
        return f"{self.indicators}{pooled}" if self.indicated else "not used"

    def names(self, column: Any) -> list[Any]:
        return self.indicators.names(column)

    def numbers(self) -> Floats:
        """A row for each level."""
        return self.indicators.numbers()[:-1]

    def keeping(self, outputs: Sequence[int]) -> "Levels":
        return self._replace(indicated=self.indicators.keeping(outputs).indicated)

    def places(self, texts: Sequence[str], synonyms: Mapping[str, str]) -> Indices:
        """Each text's place among the frequent and then the rare categories; or NEW; or GAP_PLACE.

        A text such as NA is a gap unless it is a frequent category.
        """
        known = [*self.categories, *self.rare]
        if synonyms or not self.is_text:
            places = places_among(known, texts, synonyms)
        else:
            places = places_among_words(known, texts)
        found, gaps = np.array(places, np.intp), set(MISSING_CELLS)
        return np.where(
            (found == NEW) & np.array([x in gaps for x in texts], bool), GAP_PLACE, found
        )

    def levels_at(self, places: Indices) -> Indices:
        """The level at each of these places, and then that of a gap."""
        other, places = len(self.categories), np.append(places, GAP_PLACE)
        levels = np.where(places == NEW, other, np.minimum(places, other))
        return np.where(places == GAP_PLACE, other + 1, levels)

    def levels_of(self, texts: Sequence[str]) -> Indices:
        """The same for texts that are spelled as the fitted ones were."""
        return self.levels_at(self.places(texts, {}))


def pooled_levels(counts: Mapping[str, float], least: float, most: int, is_text: bool) -> Levels:
    """`counts` has the gaps under "". A level needs a count of `least`."""
    candidates = [text for text, count in counts.items() if text and count >= least]
    frequent = sorted(candidates, key=lambda text: (-counts[text], text))[:most]
    # The largest level is the most stable reference. Of two, "no" or False comes first.
    categories = sorted(frequent) if len(frequent) <= 2 else frequent[:1] + sorted(frequent[1:])
    gaps = {"", *MISSING_CELLS}.difference(categories)
    others = counts.keys() - gaps - set(categories)
    rest = np.array([math.fsum(counts.get(text, 0) for text in each) for each in (others, gaps)])
    sizes = np.append([counts[text] for text in categories], np.where(rest >= least, rest, 0))
    indicated = np.flatnonzero(sizes).tolist()[1:]
    rare = sorted(others) if indicated and len(others) <= _MOST_RARE_KEPT else []
    return Levels(categories, sizes / (sizes.sum() or 1), indicated, is_text, rare, len(others))
