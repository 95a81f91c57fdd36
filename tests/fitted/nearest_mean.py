"""A whole new classifier in one file: normal classes with the identity as their covariance."""

from dataclasses import dataclass

import numpy as np

from discrim.estimators.classifier import Classifier
from discrim.fitted.classifier import FittedClassifier
from discrim.fitted.state import floats, stored_classes, stored_decision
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
        state, classes = stored.state, stored_classes(stored.state)
        means = floats(state["means"], len(classes), state["means"].shape[1])
        rule = NearestMeanRule(*stored_decision(state), means)
        columns = stored.fitted_columns(means.shape[1])
        return cls(columns, stored.settings, classes, state["n_incomplete"], rule)


class NearestMean(Classifier):
    record = NearestMeanFit

    def __init__(self, priors=None, costs=None, missing="raise"):
        self.priors = priors
        self.costs = costs
        self.missing = missing
