"""A finished study, and its views."""

import html
import json
import os
import textwrap
from itertools import groupby
from typing import Any

from ..data.atomic import write_text
from ..export.estimators import model_of
from ..fitted.pipeline import NarrowedModel
from ..runtime.errors import DiscrimError
from .analysis import Analysis
from .summary import summarize
from .tables.classifying import supporting_chance
from .tables.contents import tables_of
from .text import WIDTH, as_text
from .verdicts import Evidence


class Study:
    """What `analyze` returns. `print(study)` is the terminal version; a notebook shows the report.

    Attributes
    ----------
    verdicts
        What the study claims: whether the `groups_differ`, whether the rule `beats_chance`, and its
        `hit_rate` on new cases. Each is None where the data leave it undefined.
    summary
        The same in a few paragraphs of plain words, and any reasons for doubt.
    tables
        Every table, by key. Each has `to_frame()` and `to_dict()`; `table[column]` is an array.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self.tables, evidence = tables_of(analysis), Evidence(analysis)
        if evidence.selected_by_chance:
            self.tables["hit_rates"] = supporting_chance(self.tables["hit_rates"], analysis)
        self.verdicts = evidence.verdicts._asdict()
        self.summary = summarize(analysis, evidence)

    @property
    def model(self) -> Any:
        """The fitted rule, after its preparation. It drops or fills gaps, as the study did."""
        narrow = NarrowedModel.of(self._analysis.steps, used_only=False)
        return model_of([*narrow.transformers, narrow.classifier])

    def __str__(self) -> str:
        parts = ["SUMMARY", repr(self)]
        printed = (result for result in self.tables.values() if not result.detail)
        for section, results in groupby(printed, lambda result: result.section):
            parts += [section.upper(), *map(repr, results)]
        further = ", ".join(key for key, result in self.tables.items() if result.detail)
        return "\n\n".join([*parts, textwrap.fill(f"Also in study.tables: {further}.", WIDTH)])

    def __repr__(self) -> str:
        return "\n\n".join(textwrap.fill(paragraph, WIDTH) for paragraph in self.summary)

    def to_dict(self) -> dict[str, Any]:
        """The verdicts, the summary and every table, as plain unrounded values."""
        tables = {key: result.to_dict() for key, result in self.tables.items()}
        return {"verdicts": dict(self.verdicts), "summary": list(self.summary), "tables": tables}

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """`to_dict()` as JSON, also written to `path` if one is given."""
        return write_text(json.dumps(self.to_dict(), allow_nan=False), path)

    def to_html(self, path: str | os.PathLike[str] | None = None, title: str | None = None) -> str:
        """The report, as one self-contained page, also written to `path` if one is given."""
        from .plots.drawing import plots_of  # matplotlib is slow to load
        from .render.report import report

        title = as_text(title or f"Discriminant analysis of {self._analysis.group}")
        return write_text(report(title, self.summary, self.tables, plots_of(self._analysis)), path)

    def _repr_html_(self) -> str:
        """In an iframe, so that its styles do not affect the notebook."""
        page = self.to_html().replace('href="#', 'href="about:srcdoc#')
        size = "width: 100%; height: 44rem; border: 1px solid #dfe4e9"
        return f'<iframe sandbox style="{size}" srcdoc="{html.escape(page)}"></iframe>'

    def plot(self, name: str, ax: Any = None) -> Any:
        """Draw one plot on matplotlib axes (new ones by default), and return them.

        The names are "plane", "territories", "score_histograms", "score_boxes", "loadings",
        "profiles", "variable_boxes", "chi_square" and "confusion"; with two groups "gains" and
        "lift"; after a stepwise search "steps"; and for clusters "dendrogram" and "heights".
        """
        from .plots.drawing import on_axes, plots_of

        if name not in (plots := plots_of(self._analysis)):
            raise DiscrimError(f"This study has no plot {name!r}. It has: {', '.join(plots)}.")
        return on_axes(plots[name].draw, ax)
