"""Scoring a file, a batch at a time, with the fitted records of a model."""

import functools
import threading
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from ..contributions.reasons import Reasons
from ..data.atomic import PathLike
from ..data.file import File, as_file
from ..data.formats.annotating import Results, annotate, classification, numbered
from ..data.formats.reading import Batch
from ..data.labels import as_list
from ..data.loading import as_names
from ..data.raw import RawTable
from ..data.streams import open_file
from ..fitted.base import Fitted
from ..fitted.coder import CoderFit, MostlyUnseen, is_most
from ..fitted.normal import LinearFit, NormalFit
from ..fitted.pipeline import NarrowedModel
from ..monitoring.file_check import FileCheck
from ..rows.table import Table
from ..runtime.errors import DiscrimError


class Scored(NamedTuple):
    rows: int
    incomplete: int  # these have empty results


class BatchScorer:
    """The parameters are those of `score_file`."""

    def __init__(
        self,
        steps: Sequence[Fitted],
        file: File | PathLike,
        ids: str | Sequence[str],
        scores: bool,
        typicality: bool,
        reasons: int = 0,
        reasons_for: Any = None,
    ) -> None:
        steps = [step.with_settings(missing="drop") for step in steps]
        self.model = NarrowedModel.of(steps, used_only=True)
        self.ids, self.scores, self.typicality = as_names(ids), scores, typicality
        file = as_file(file, self.model.inputs.used_names, self.ids)
        self.reading = open_file(file, self.model.inputs.columns.conventions)
        final = self.model.classifier
        if scores and not isinstance(final, LinearFit):
            raise DiscrimError(f"Canonical scores need LDA, and this model is {final.kind.name}.")
        if typicality and not isinstance(final, NormalFit):
            raise DiscrimError(f"Typicality needs LDA or QDA, and this model is {final.kind.name}.")
        self.names = self.model.inputs.names_in_file(self.reading, self.ids)
        self.reasons = None
        if reasons or reasons_for is not None:
            self.reasons = Reasons(self.model, self.names, reasons, reasons_for)
        self.reader = self.model.reader
        self.texts = self.reader.texts_among(self.names)
        self._check = FileCheck(self.model)
        self._checking_unseen, self._allows_unseen = threading.Lock(), False

    def write(self, output: PathLike | BinaryIO, verbatim: bool) -> Scored:
        counts = annotate(
            self.reading, self.names, self.ids, self._results, output, verbatim, self.texts
        )
        self._check.warn_if_different(self.reading.title)
        return Scored(*counts)

    def _raw(self, batch: Batch) -> RawTable:
        return cast(RawTable, self.reader.read_batch(batch, self.names, "drop"))

    def _results(self, batch: Batch) -> Results:
        final, outputs = self.model.classifier, self._outputs(raw := self._raw(batch))
        rows, more = final.matcher.padded(outputs), {}
        self._check.add(raw)
        if self.scores and isinstance(final, LinearFit):
            more["score"] = list(range(1, final.n_components + 1)), final.canonical_scores(rows)
        if self.typicality and isinstance(final, NormalFit):
            more["typicality"] = as_list(final.classes), final.rule.typicality(rows)
        posterior, codes = final.posterior_and_codes(rows)
        results = classification(final.classes, posterior, codes, **more)
        if self.reasons:
            results += numbered("reason", self.reasons.texts, self.reasons.of(raw, outputs, codes))
        return results

    def _outputs(self, raw: RawTable) -> Table:
        try:
            return self.model.outputs(raw)
        except MostlyUnseen:  # a sorted file may have them all in this batch
            coder, *others = self.model.transformers
            with self._checking_unseen:
                if not self._allows_unseen and self._is_mostly_unseen(cast(CoderFit, coder)):
                    raise
                self._allows_unseen = True
            allowing = [coder.with_settings(unseen="allow"), *others]
            return self.model._replace(transformers=allowing).outputs(raw)

    def _is_mostly_unseen(self, coder: CoderFit) -> bool:
        """Whether some column has mostly unseen categories over the whole file."""

        def count(batch: Batch) -> Any:
            pairs = zip(coder.known_categories(), self._raw(batch).categories, strict=True)
            return np.array([coder.count_unseen(*pair) for pair in pairs])

        counts = functools.reduce(np.add, self.reading.map(count, self.names, texts=self.texts))
        return any(is_most(*pair) for pair in counts)
