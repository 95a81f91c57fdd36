"""How good a classification is: hit rates, costs, tests against chance, gains and calibration."""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, ndtr

from ..data.labels import as_list, labels_with_missing
from ..normal.decision import code_of
from ..normal.estimates import sample_size
from ..rows.class_means import divide
from ..runtime.arrays import Flags, Floats, Indices, numerical
from ..runtime.errors import DiscrimError, check_choice
from .ranking import Calibration, Cutoff, Gains, best_cutoff, calibration, gains
from .skill import Skill, skill


class Chance(NamedTuple):
    """Hits against those expected by chance: one entry for each class, then one for the total."""

    hits: Floats
    expected: Floats
    z: Floats
    p: Floats  # upper tail; NaN where the test does not hold
    improvement: Floats  # Huberty's I: the share of chance errors that were avoided


class ChiSquare(NamedTuple):
    statistic: float
    p: float  # NaN where the test does not hold


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """The result of a validation, or of `assess`. Rows count by their weights.

    `confusion`, `accuracy` and `log_loss` describe the tested rows. The error rate, cost, gains,
    calibration and cut-off describe new cases, so their classes are weighted to the priors.

    Attributes
    ----------
    classes
    confusion : (classes, classes)
        True x assigned.
    unclassified : (classes,)
        Rows that got no answer, as their fold is singular. They count as errors, at the worst cost.
    priors, costs
        Those by which `error_rate` and `expected_cost` weigh the errors.
    log_loss
        The mean of -ln P(true class).
    sizes
        Each class's sample size for tests. A row that was tested several times counts once, and
        weights that are not whole count for their effective sample size.
    cross_validated
        Whether the rows that were tested also trained the rules that tested the others.
    fold_accuracies
        The hit rate of each split.
    rows, codes, weights, predicted, posterior
        For each row tested: its number, true class code, weight, label and posteriors. They are in
        the table's order, round after round. Rows with no answer have NaN or None.
    """

    classes: NDArray[Any]
    confusion: NDArray[Any]
    unclassified: NDArray[Any]
    priors: Floats
    costs: Floats | None
    log_loss: float
    sizes: Floats
    cross_validated: bool = False
    fold_accuracies: Floats | None = None
    rows: Indices | None = None
    codes: NDArray[Any] | None = None
    weights: NDArray[Any] | None = None
    predicted: NDArray[Any] | None = None
    posterior: NDArray[Any] | None = None

    @classmethod
    def of(
        cls,
        classes: NDArray[Any],
        confusion: Floats,
        loss: float,
        labels: NDArray[Any] | None = None,
        **fields: Any,
    ) -> "Assessment":
        """From a true x assigned table whose last column is for no answer, and class codes."""
        filled = confusion[confusion != 0]  # with many classes, a copy of the whole table is large
        counts = confusion.astype(np.int64) if (filled == filled.round()).all() else confusion
        if labels is not None:
            fields["predicted"] = labels_with_missing(classes, labels)
        mean_loss = float(loss / confusion.sum()) if confusion.any() else np.nan
        return cls(classes, counts[:, :-1], counts[:, -1], log_loss=mean_loss, **fields)

    def __repr__(self) -> str:
        return f"Assessment(accuracy={self.accuracy:.4f}, confusion={self.confusion.tolist()})"

    @property
    def size(self) -> float:
        """The sample size for tests."""
        return float(self.sizes.sum())

    @property
    def counts(self) -> NDArray[Any]:
        """How many of each class were tested."""
        return np.asarray(self.confusion.sum(axis=1) + self.unclassified)

    @property
    @numerical
    def accuracy(self) -> float:
        """The hit rate among the tested rows. Under the priors, it is 1 - `error_rate`."""
        return float(self.confusion.trace() / self.counts.sum())

    @property
    @numerical
    def hit_rates(self) -> Floats:
        """The share of each class that was classified correctly."""
        return np.asarray(self.confusion.diagonal() / self.counts)

    @property
    def error_rate(self) -> float:
        """The classes' error rates, weighted by the priors."""
        return self._per_new_case(self.counts - self.confusion.diagonal())

    @property
    def expected_cost(self) -> float:
        """The empirical risk: Σ π_k times the mean cost of the decisions on class k."""
        if (costs := self.costs) is None:
            return self.error_rate
        totals = np.vecdot(self.confusion, costs) + self.unclassified * costs.max(axis=1)
        return self._per_new_case(totals)

    @numerical
    def _per_new_case(self, totals: Floats) -> float:
        tested = self.counts > 0
        priors = self.priors[tested]
        return float(priors @ (totals / self.counts)[tested] / priors.sum())

    @numerical
    def skill(self) -> Skill:
        """Do the decisions depend on the true class? A test for each class, then for the total.

        It compares the hits with those of a rule that assigns as many rows to each class, at
        random. So it holds whatever the class sizes, the priors and the costs.
        """
        scales = divide(self.sizes, self.counts)
        hits, assigned = self.confusion.diagonal() * scales, scales @ self.confusion
        return skill(hits, self.sizes, assigned, self.cross_validated)

    @numerical
    def chance(self, criterion: str = "proportional") -> Chance:
        """Z tests of the hits, and Huberty's improvement over chance.

        "proportional" chance assigns at random by class size, and so expects n_k² / n hits.
        A rule that favours the largest class beats that with no skill, so p is NaN where that could
        be the cause. "maximum" chance assigns all to the largest class; only its total is tested.
        """
        check_choice("criterion", criterion, ("proportional", "maximum"))
        scale = self.size / self.counts.sum()
        sizes, hits = self.counts * scale, self.confusion.diagonal() * scale
        expected = np.append(sizes**2, sizes @ sizes) / self.size
        if criterion == "maximum":
            expected = np.append(sizes * np.nan, sizes.max())
        sizes, hits = np.append(sizes, self.size), np.append(hits, hits.sum())
        errors = np.sqrt(expected * (sizes - expected) / sizes)
        z = (hits - expected) / errors
        p = ndtr(-z)
        if criterion == "proportional":
            skill = self.skill()
            by_the_largest = ndtr((expected[-1] - sizes[:-1].max()) / errors[-1]) < 0.05
            by_its_choices = ndtr((expected - skill.expected) / errors) < 0.01
            p[(by_the_largest | by_its_choices) & (skill.p > 0.05)] = np.nan
        return Chance(hits, expected, z, p, (hits - expected) / (sizes - expected))

    def press_q(self) -> ChiSquare:
        """Press's Q, on 1 degree of freedom, which takes chance as 1/k.

        It has no p if the classes differ in size, or if it is large because the rule is bad.
        """
        k = np.count_nonzero(self.counts)
        statistic = self.size * (1 - k * self.accuracy) ** 2 / (k - 1)
        # Always choosing the largest class must give a Q that is far from significant.
        without_skill = self.size * (1 - k * self.counts.max() / self.counts.sum()) ** 2 / (k - 1)
        holds = without_skill <= 0.25 and k * self.accuracy >= 1
        return ChiSquare(float(statistic), float(chdtrc(1, statistic)) if holds else np.nan)

    def gains(self, positive: Any = None, fractions: Any = None) -> Gains:
        """Gains and lift from ranking the rows by P(`positive`), at each tenth by default.

        With two classes, `positive` is the second unless you name it.
        """
        fractions = np.arange(1, 11) / 10 if fractions is None else np.asarray(fractions, float)
        return gains(*self._one_against_the_rest(positive), fractions)

    def calibration(self, positive: Any = None, bins: int = 10) -> Calibration:
        """Predicted against observed rates of `positive`, in equal bins of its posterior."""
        return calibration(*self._one_against_the_rest(positive), bins)

    def best_cutoff(self, cost: float, margin: float, positive: Any = None) -> Cutoff:
        """The cut-off on P(`positive`) that would have earned most on these rows.

        Each row at or above it costs `cost`, and earns `margin` if it is positive. With
        calibrated posteriors the best cut-off is near cost / margin.
        """
        return best_cutoff(*self._one_against_the_rest(positive), cost, margin)

    def _one_against_the_rest(self, positive: Any) -> tuple[Floats, Flags, Floats]:
        if self.posterior is None or self.codes is None:
            raise DiscrimError("This needs the rows' posteriors, which this result does not hold.")
        if positive is None and len(self.classes) != 2:
            raise DiscrimError("With more than two classes, name the positive one.")
        code = 1 if positive is None else code_of(positive, as_list(self.classes), "positive")
        scores = self.posterior[:, code].astype(np.float64)
        weights = np.ones(len(scores)) if self.weights is None else self.weights.astype(float)
        used = (weights > 0) & ~np.isnan(scores)
        return scores[used], self.codes[used] == code, self._in_the_population(weights)[used]

    def _in_the_population(self, weights: Floats) -> Floats:
        """Weights whose classes have the priors' shares. They sum to the number of cases tested."""
        rows, codes = cast(NDArray[Any], self.rows), cast(NDArray[Any], self.codes).astype(np.intp)
        once = np.zeros(rows.max() + 1)
        once[rows] = weights
        cases = sample_size(once.sum(), np.float64(np.count_nonzero(once)))
        totals = np.bincount(codes, weights, len(self.classes))
        priors = self.priors * (totals > 0)
        factors = divide(cases * priors / priors.sum(), totals)
        unchanged = np.allclose(factors[totals > 0], 1, rtol=0, atol=1e-12)
        return weights if unchanged else weights * factors[codes]
