"""What a study shows of the tree from which its groups came, and what it must leave out."""

from dataclasses import replace

import numpy as np

from ...clustering.tree import Tree
from .result import Result, table

CAUTION = (
    "Significance tests are left out: the groups were found in these same data, which makes them "
    "invalid. Hit rates show how well the rule reproduces the clusters, not that they are real."
)
_TESTS = "mardia", "box_m", "manova", "dimension_tests", "score_anova", "chance", "press_q"
_WITH_TESTS = "anova", "pairwise", "steps", "variables_in", "variables_out"
_TEST_COLUMNS = "F", "df1", "df2", "p"
_LAST = 15


def merges(tree: Tree) -> Result:
    heights = tree.heights[-_LAST:]
    figures = {
        "distance": (heights, "number"),
        "rise": (np.diff(tree.heights, prepend=np.nan)[-_LAST:], "number"),
        "size": (tree.merges[-_LAST:, 3], "count"),
    }
    note = f"{tree.linkage.capitalize()} linkage, {tree.metric} distance."
    return table({"clusters left": np.arange(len(heights), 0, -1)}, figures, note)


def without_tests(tables: dict[str, Result]) -> dict[str, Result]:
    kept = {key: result for key, result in tables.items() if key not in _TESTS}
    for key in kept.keys() & _WITH_TESTS:
        old = kept[key]
        shown = [i for i, (heading, _) in enumerate(old.columns) if heading not in _TEST_COLUMNS]
        columns, styles = [old.columns[i] for i in shown], [old.styles[i] for i in shown]
        kept[key] = replace(old, columns=columns, styles=styles, note="Descriptive only.")
    return kept
