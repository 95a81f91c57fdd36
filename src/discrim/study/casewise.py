"""What the rule says about each row, from one pass over the data."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..fitted.classifier import FittedClassifier
from ..normal.canonical_functions import Canonical
from ..normal.rules import Rule
from ..normal.typicality import chi2_tail
from ..rows.score_function import Output
from ..rows.table import Table
from ..runtime.arrays import Array, Flags, Floats, Indices, numerical
from ..runtime.errors import DiscrimError
from ..runtime.kernels import engine_of_whole_table
from ..runtime.parallel import in_order
from ..validation.tally import DecisionCounter
from .cases import Cases

OUTLIER_LEVEL = 0.001


class Casewise(NamedTuple):
    """One entry for each row of the data; -1 or NaN for an incomplete one."""

    predicted: Indices
    second: Indices  # the likeliest of the other groups
    posterior: Floats  # rows x groups
    distances: Floats  # rows x groups, on the variables
    typicality: Floats  # in the predicted group
    outlier: Flags  # for its own group, or the predicted one if it has none
    scores: Floats  # rows x functions
    to_centroid: Floats  # of the predicted group, among the functions
    centroid_typicality: Floats


def casewise(
    cases: Cases, columns: Array, rule: Rule, model: FittedClassifier, functions: Canonical | None
) -> Casewise:
    """`model` classifies and `rule` gives the distances, on `columns`, or on all if None."""
    table, k, df = cases.table, len(rule.priors), rule.dimensions
    limit = chdtri(df, OUTLIER_LEVEL)
    counter = DecisionCounter.of([rule], with_loss=False, keep_rows=True)
    centroids = np.zeros((k, 0)) if functions is None else functions.centroids

    @numerical
    def block(rows: slice) -> Casewise:
        values = table.read(rows, np.float64)
        X = Table(values if columns is None else values[:, columns], None, "drop")
        codes, complete, each = cases.codes[rows], cases.complete[rows], np.arange(X.n)
        distances = rule.mahalanobis(X)
        scores = np.zeros((X.n, 0)) if functions is None else functions.transform(X)
        logits = model.rule.apply(X, Output.SCORES)
        if not complete.all():  # a row may lack only a variable that was not selected
            distances[~complete] = scores[~complete] = logits[~complete] = np.nan
        tally = counter(logits[:, None, :].copy(), np.zeros(X.n, np.intp), None)
        predicted, posterior = np.asarray(tally.labels), np.asarray(tally.posterior)
        if model.settings.get("decision") == "nearest":
            predicted = np.where(complete, model.codes(X), -1)
        logits = np.maximum(logits, np.finfo(float).min)  # a posterior of 0 may still be second
        logits[each, predicted] = -np.inf
        gaps = scores - centroids.take(predicted, axis=0)
        to_centroid = np.einsum("ij,ij->i", gaps, gaps)
        return Casewise(
            predicted,
            np.where(complete, logits.argmax(axis=1), -1),
            posterior,
            distances,
            chi2_tail(distances[each, predicted], df),
            distances[each, np.where(codes < 0, predicted, codes)] > limit,
            scores,
            to_centroid,
            chi2_tail(to_centroid, scores.shape[1]),
        )

    try:
        shapes = block(slice(0, 1))
        whole = Casewise(*(np.empty((table.n, *x.shape[1:]), x.dtype) for x in shapes))

        def fill(rows: slice) -> None:
            for target, values in zip(whole, block(rows), strict=True):
                target[rows] = values

        with engine_of_whole_table(table.n, table.p, table.like):
            list(in_order(fill, table.blocks(width=k if model.rule is rule else 256)))
    except DiscrimError:  # name the row by its number in the data
        table.refuse_bad_cell(cases.complete)
        raise
    return whole
