"""LDA and QDA as they are stored, and as rules of the core, with no estimator in between."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from ..core.estimation import Recipe
from ..core.rules import Rule
from ..core.scatter import Scatter, moved
from ..core.status import Names
from ..data.labels import as_list, sorted_classes
from .archive import Stored, floats, require, require_names


def normal_state(
    s: Scatter, classes: Any, n_incomplete: int, known: bool = False
) -> dict[str, Any]:
    s = moved(s, np.empty(0))
    arrays = {field.name: getattr(s, field.name) for field in fields(s) if field.name != "status"}
    return {"classes": classes, "n_incomplete": n_incomplete, **arrays, "from_parameters": known}


def stored_classes(state: dict[str, Any]) -> Any:
    classes = state["classes"]
    require(classes.ndim == 1 and np.array_equal(sorted_classes([classes]), classes), "the labels")
    return classes


def stored_scatter(state: dict[str, Any]) -> Scatter:
    k, p = len(stored_classes(state)), len(state["resolution"])
    shapes = {"weights": [k], "rows": [k], "anchors": [k, p], "offsets": [k, p], "resolution": [p]}
    shapes["products"] = [1 if len(state["products"]) == 1 else k, p, p]
    arrays = {name: floats(state[name], *shape) for name, shape in shapes.items()}
    require(all((arrays[name] >= 0).all() for name in ("weights", "rows")), "the counts")
    return Scatter(**arrays, status=np.asarray(0, np.int32))


def is_plain(steps: Sequence[Stored]) -> bool:
    """Whether the model is one Bayes rule for normal classes, on named columns."""
    if len(steps) != 1 or steps[0].estimator not in ("LDA", "QDA") or not steps[0].columns:
        return False
    return "products" in steps[0].state and steps[0].settings.get("decision", "bayes") == "bayes"


def rule_of(stored: Stored) -> Rule:
    s = stored_scatter(stored.state)
    require_names(stored.columns, s.n_columns)
    names = Names(stored.columns, as_list(stored.state["classes"]))
    return Recipe.of(stored.estimator == "QDA", stored.settings).rule(s, names)
