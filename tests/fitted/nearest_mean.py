"""A whole new classifier in one file: normal classes with the identity as their covariance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from discrim.estimators.classifier import Classifier
from discrim.fitted.base import floats
from discrim.fitted.classifier import FittedClassifier
from discrim.normal.decision import DecisionRule, log_priors, priors_and_costs
from discrim.rows.score_function import ScoreFunction
from discrim.rows.scoring import score_rows


@dataclass(frozen=True)
class NearestMeanRule(DecisionRule):
    means: np.ndarray

    def apply(self, X, output, postprocess=None):
        p = self.means.shape[1]
        axes, bias = np.eye(p)[None], log_priors(self.priors)
        function = ScoreFunction(np.zeros(p), True, axes, bias, self.means, self.costs, -0.5)
        return score_rows(function, X, output, postprocess)


class NearestMeanFit(FittedClassifier):
    @classmethod
    def fit(cls, settings, source):
        found = source.summary(pooled=True)
        s = found.scatter
        decision = priors_and_costs(settings["priors"], settings["costs"], s, found.names)
        rule = NearestMeanRule(*decision, s.means)
        return cls(found.columns, settings, found.classes, found.n_incomplete, rule)

    def state(self, keep_rows):
        return super().state(keep_rows) | {"means": self.rule.means}

    @classmethod
    def from_state(cls, stored):
        k, p = len(stored.classes()), stored.state["means"].shape[1]
        rule = NearestMeanRule(*stored.decision(), floats(stored.state["means"], k, p))
        return cls.with_rule(stored, p, rule)


@dataclass(eq=False, repr=False)
class NearestMean(Classifier):
    record = NearestMeanFit

    priors: Any = None
    costs: Any = None
    missing: str = "raise"
