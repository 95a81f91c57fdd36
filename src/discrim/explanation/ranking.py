"""The leading columns of an explanation, as its table and its plots show them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Floats
from ..study.text import as_text


class Ranking(NamedTuple):
    title: str
    names: list[str]  # the last may stand for all the other columns
    cells: list[str]  # a row's own values
    amounts: Floats

    @classmethod
    def of(
        cls, title: str, names: Sequence[Any], cells: Mapping[int, str], amounts: Floats, most: int
    ) -> "Ranking":
        """`cells` has the columns that are in use."""
        used = np.array(sorted(cells))
        order = used[np.argsort(-np.abs(amounts[used]), kind="stable")]
        shown, rest = np.split(order, [most if len(order) <= most else most - 1])
        own, texts = [as_text(names[j]) for j in shown], [as_text(cells[j]) for j in shown]
        if not len(rest):
            return cls(title, own, texts, amounts[shown])
        amounts = np.append(amounts[shown], amounts[rest].sum())
        return cls(title, [*own, f"sum of {len(rest):,} others"], [*texts, ""], amounts)
