"""What a study claims, and the tests behind each claim.

The tables follow SPSS and SAS, and some of their tests are valid only in the simplest studies. The
tests here use all the variables, use no coding learned from the groups, and count copies once.
"""

import contextlib
from typing import NamedTuple, cast

import numpy as np

from ..data.frames import NamedColumns
from ..data.labelled import LabelledRows
from ..estimators.coder import Coder
from ..inference.manova import Test, manova
from ..inference.outlying import allowing_for_outlying_rows
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.errors import DiscrimError
from ..runtime.lazy import once
from .analysis import Analysis

# A rule may find a difference that the means do not. This second test must add few false positives.
_SKILL_ALONE = 0.1  # times alpha
_LARGE_GROUP = 1000  # the mean of so many measurements is close to normal


class Verdicts(NamedTuple):
    """Each is None where the data leave it undefined."""

    groups_differ: bool | None
    beats_chance: bool | None
    hit_rate: float | None


class Evidence:
    def __init__(self, a: Analysis) -> None:
        self.a = a

    @once
    def data(self) -> LabelledRows:
        """The rows used, with indicators in place of scores learned from the groups."""
        cases, prepared = self.a.cases, self.a.prepared
        scored = {name: x.columns[0] for name, x in prepared.nominal.items() if x.is_scored}
        if not scored:
            return cases.fitted
        coder = Coder(list(scored), nominal="indicators")
        raw = cast(NamedColumns, prepared.raw)
        indicators = coder.fit_transform(NamedColumns({name: raw[name] for name in scored}))
        rows = cases.fitted.table.read(slice(0, len(indicators)), np.float64)
        table = np.hstack([np.delete(rows, list(scored.values()), axis=1), indicators])
        others = [x for j, x in enumerate(self.a.variables) if j not in scored.values()]
        return cases.fitted._replace(table=Table(table, [*others, *coder.get_feature_names_out()]))

    @once
    def scatter(self) -> Scatter:
        a, data = self.a, self.data
        s = a.everything if data is a.cases.fitted else data.scatter(pooled=False)
        return a.counting_copies_once(s)

    @once
    def wilks(self) -> Test:
        test = manova(self.scatter, names=self.data.names).wilks
        if np.isnan(test.p):
            raise DiscrimError("The effective sample size is too small to test so many variables.")
        has_categories = self.a.prepared.nominal or self.a.prepared.indicators
        if self.scatter.sizes.min() >= _LARGE_GROUP and not has_categories:
            return test
        return allowing_for_outlying_rows(test, self.data, self.scatter)

    @once
    def means_differ(self) -> bool | None:
        with contextlib.suppress(DiscrimError):
            return bool(self.wilks.p < self.a.settings.alpha)
        return None

    @once
    def p_of_skill(self) -> float | None:
        with contextlib.suppress(DiscrimError):
            return float(self.a.validation.skill().p[-1])
        return None

    @property
    def groups_differ(self) -> bool | None:
        if self.a.tree is not None:
            return None
        p, differ = self.p_of_skill, self.means_differ
        if p is None:
            return differ
        return bool(differ or p < self.a.settings.alpha * (1 if differ is None else _SKILL_ALONE))

    @once
    def verdicts(self) -> Verdicts:
        """No rule can have skill unless the groups differ, so the two claims share one risk."""
        a, p, differ = self.a, self.p_of_skill, self.groups_differ
        if p is None:
            return Verdicts(differ, None, None)
        hit_rate = a.chance_rate if self.selected_by_chance else a.hit_rate(a.validation)
        return Verdicts(differ, differ and bool(p < a.settings.alpha), hit_rate)

    @property
    def selected_by_chance(self) -> bool:
        """Whether a search made a rule although there is no evidence that the groups differ.

        On noise, a search selects something only in samples that look good by chance. Validation on
        such a sample is then too high by several points, even though it repeats the search.
        """
        has_rule = self.p_of_skill is not None
        return self.a.cases.search is not None and has_rule and self.groups_differ is False
