"""The summary of the training data as it is stored."""

import numpy as np

from ..preprocessing.histograms import Histograms
from .base import State, floats, require
from .training import TrainingSummary


def summary_state(summary: TrainingSummary) -> State:
    columns, score = _histograms_state(summary.columns), summary.score
    return summary._asdict() | {"columns": columns, "score": score and _histograms_state(score)}


def _histograms_state(found: Histograms) -> State:
    """Without the edges and the bins that no column uses, which matters for a wide table."""
    edges, bins = found.edges[:, np.isfinite(found.edges).any(axis=0)], found.counts.any(axis=0)
    counts = found.counts[:, bins]
    if not (counts % 1).any() and (most := counts.max(initial=0)) < 2**32:
        counts = counts.astype(np.min_scalar_type(int(most)))
    return {"edges": edges, "bins": bins, "counts": counts}


def stored_summary(state: State, width: int) -> TrainingSummary:
    columns, weight, score, scored, atypical = (state[key] for key in TrainingSummary._fields)
    if score is not None:
        require(len(score["edges"]) in (1, 2) and scored > 0, "the scores of the summary")
        score = _stored_histograms(score, len(score["edges"]))
    valid = atypical is None or (score is not None and 0 <= atypical <= 1)
    require(valid and (floats([weight, scored], 2) >= 0).all(), "the shares of the summary")
    return TrainingSummary(_stored_histograms(columns, width), weight, score, scored, atypical)


def _stored_histograms(state: State, width: int) -> Histograms:
    edges, counts = found = Histograms.empty(width)
    bins = state["bins"]
    require(bins.dtype == bool and len(state["edges"]) == width, "the bins of the summary")
    edges[:, : state["edges"].shape[1]] = state["edges"]
    counts[:, bins] = floats(state["counts"], width, bins.sum())
    require(
        (edges[:, 1:] >= edges[:, :-1]).all() and (counts >= 0).all(), "the bins of the summary"
    )
    return found
