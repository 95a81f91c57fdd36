"""The model that a study would make of a file, with no more of the study than it needs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.file import File
from ..data.labels import as_list
from ..data.sources import Source
from ..data.streams import FileSource, open_file
from ..data.unused import warn_of_unused
from ..fitted.base import Fitted, Settings
from ..fitted.classifier import FittedClassifier
from ..fitted.prepare import PrepareFit, RawData
from ..fitted.selection import SelectionFit
from ..rows.class_means import ClassSizes
from .dropped import Dropped
from .settings import StudySettings, search_by_variables


class FileFit(NamedTuple):
    steps: list[Fitted]
    sizes: ClassSizes
    dropped: Dropped | None = None


def fit_file(file: File, settings: StudySettings) -> FileFit:
    """The rows are streamed, unless some step needs them all in memory."""
    reading = open_file(replace(file, categorical=settings.coded))
    roles = [settings.group, settings.weights, settings.ids]
    choice = reading.choose(roles, with_text=settings.fills and file.variables is not None)
    needs_coder = choice.categorical and not settings.fills
    if needs_coder or settings.transform is not None or settings.rule == "auto":
        from .analysis import Analysis  # it loads scikit-learn

        analysis = Analysis(file, settings)
        return FileFit(analysis.steps, analysis.chosen.class_sizes(), analysis.dropped)
    warn_of_unused(choice.unused, settings.offers_auto)
    as_text = [name for name in settings.coded if name == settings.group]
    file = replace(file, variables=choice.variables, categorical=as_text)
    if settings.fills:
        return _filling(file, settings, settings.preparation(choice.variables, choice.categorical))
    return _dropping(file, settings)


def _filling(file: File, settings: StudySettings, preparation: Settings) -> FileFit:
    data = RawData.of(preparation, file, settings.group, settings.weights)
    prepared, search = PrepareFit.fit(preparation, data), settings.search()
    search = search and search_by_variables(search, preparation["variables"])
    selection, rule, sizes = _fit(data.source(prepared.reader, "drop"), settings, search)
    return FileFit([prepared, *selection, rule], sizes)


def _dropping(file: File, settings: StudySettings) -> FileFit:
    source = FileSource(file, settings.group, settings.weights, "drop")
    selection, rule, sizes = _fit(source, settings, settings.search())
    kept = dict(zip(as_list(rule.classes), sizes.rows, strict=True))
    left_out = source.incomplete_by_group
    groups = list({**kept, **left_out})
    counts = np.array([(left_out[group], kept.get(group, 0)) for group in groups], float)
    return FileFit([*selection, rule], sizes, Dropped(groups, *counts.T))


def _fit(
    source: Source, settings: StudySettings, search: Settings | None
) -> tuple[list[SelectionFit], FittedClassifier, ClassSizes]:
    quadratic, selection = settings.rule == "quadratic", []
    if search:
        source.summary(pooled=not quadratic)  # one pass serves both the search and the rule
        selection.append(SelectionFit.fit(search, source))
        source = selection[0].restrict(source)
    record, parameters = settings.classifier(quadratic)
    return selection, record.fit(parameters, source), source.class_sizes()
