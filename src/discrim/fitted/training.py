"""The summary that a model keeps of its training data, for `drift`.

A fit only copies a sample of its rows. They are summarized when the summary is first used, saved or
pickled, so a fit inside validation pays little, and no row leaves the process.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data.sample import Sample, merge_samples
from ..preprocessing.histograms import Histograms
from ..runtime.arrays import Flags, Floats, numerical
from ..runtime.errors import DiscrimError

ATYPICAL = 0.01  # a row is atypical if its typicality is below this for every class
_LARGEST_LOG_ODDS = 30
_FEWEST_TO_KEEP_BINS = 100


class TrainingSummary(NamedTuple):
    """A transformer has no score, nor has a rule that cannot score its rows as if they were new."""

    columns: Histograms
    weight: float  # of all the rows
    score: Histograms | None = None  # a row for each way to score the training rows
    scored: float = 0.0  # the cases that it stands for
    atypical: float | None = None  # a share of the cases that have a score


class Scores(NamedTuple):
    """Of training rows. Their own scores are too good, and those of leave-one-out are each from
    another rule, which blurs a score that has few values. New scores may be like either.
    """

    log_posteriors: list[Floats]
    typicality: Floats | None  # by leave-one-out
    weights: Floats
    rate: float  # each row's chance to be among these


Scorer = Callable[[Sample], Scores | None]


@numerical
def score_of(log_posterior: Floats) -> Floats:
    """One column: the log odds for two classes, and else the number of the likeliest class."""
    if log_posterior.shape[1] > 2:
        likeliest = log_posterior.argmax(axis=1, keepdims=True)
        return np.where(np.isnan(log_posterior[:, :1]), np.nan, likeliest)
    log_odds = np.diff(log_posterior.astype(float))
    # Equal votes of neighbours must stay equal, whatever the rounding.
    return np.asarray(log_odds.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS).round(6))


def is_atypical(typicality: Floats) -> Flags:
    return np.asarray((typicality < ATYPICAL).all(axis=1))


class Training:
    """A summary that is made on first use."""

    def __init__(self, make: Callable[[], TrainingSummary]) -> None:
        self._make = make

    @cached_property
    def summary(self) -> TrainingSummary:
        return self._make()

    def __reduce__(self) -> tuple[Any, ...]:
        return summarized, (self.summary,)

    def __deepcopy__(self, _: Any) -> "Training":
        return self

    def subset(self, columns: Sequence[int]) -> "Training":
        return Training(lambda: self.summary._replace(columns=self.summary.columns.subset(columns)))

    def with_more(self, sample: Sample, scorer: Scorer | None) -> "Training":
        return Sampled(sample, None, self.summary)


def summarized(summary: TrainingSummary) -> Training:
    return Training(lambda: summary)


class Sampled(Training):
    """`earlier` summarizes rows that are gone. Their scores under a later rule are not known."""

    def __init__(
        self, sample: Sample, scorer: Scorer | None = None, earlier: TrainingSummary | None = None
    ) -> None:
        self._sample, self._scorer, self._earlier = sample, scorer, earlier

    def with_more(self, sample: Sample, scorer: Scorer | None) -> "Training":
        return Sampled(merge_samples(self._sample, sample), scorer, self._earlier)

    @cached_property
    def summary(self) -> TrainingSummary:
        sample = self._sample
        if self._earlier is not None:
            return _continued(self._earlier, sample)
        found = _of_columns(sample)
        scores = None
        with suppress(DiscrimError):  # a row that was not fitted may be out of range
            scores = self._scorer(sample) if self._scorer else None
        if scores is None:
            return found
        values, weights = np.hstack(list(map(score_of, scores.log_posteriors))), scores.weights
        score = Histograms.of_numbers(values, weights, scores.rate == 1)
        found = found._replace(score=score, scored=score.sizes[0] / scores.rate)
        if scores.typicality is None:
            return found
        return found._replace(atypical=np.average(is_atypical(scores.typicality), weights=weights))

    def after(self, earlier: Training) -> Training:
        """For `partial_fit`: with the rows of an earlier fit too."""
        return earlier.with_more(self._sample, self._scorer)


def _of_columns(sample: Sample, edges: Floats | None = None) -> TrainingSummary:
    rows, weights, _ = sample.to_host()
    columns = Histograms.of_numbers(rows, weights, sample.rate == 1, edges)
    return TrainingSummary(columns, weights.sum() / sample.rate)


def _continued(earlier: TrainingSummary, sample: Sample) -> TrainingSummary:
    """The new rows join the earlier bins, unless those came from too few rows to be of use."""
    if earlier.columns.sizes.max() < _FEWEST_TO_KEEP_BINS <= sample.size:
        return _of_columns(sample)
    new = _of_columns(sample, earlier.columns.edges)
    weight = earlier.weight + new.weight
    return TrainingSummary(earlier.columns.mixed(new.columns, new.weight / (weight or 1)), weight)


def of_raw_table(
    sample: Sample | None,
    width: int,
    numeric: Sequence[int],
    categorical: Mapping[int, Histograms],
    gap_shares: Floats | None = None,
) -> Training | None:
    """The sample has the `numeric` columns. `gap_shares` are theirs in all the rows, if known."""

    def make() -> TrainingSummary:
        assert sample is not None
        (numbers, weight, *_), columns = _of_columns(sample), Histograms.empty(width)
        if gap_shares is not None:
            numbers = numbers.with_gap_shares(gap_shares)
        for places, part in [(numeric, numbers), *(([j], x) for j, x in categorical.items())]:
            columns.edges[list(places)], columns.counts[list(places)] = part
        return TrainingSummary(columns, weight)

    return sample and Training(make)
