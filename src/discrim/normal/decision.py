"""Priors and costs: what turns likelihoods into a decision."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..rows.class_means import ClassSizes, divide
from ..rows.score_function import Output
from ..rows.scoring import Postprocess
from ..runtime.arrays import Array, namespace, to_device
from ..runtime.errors import Checks, DiscrimError, Names, Status, listing

_PRIOR_SUM_TOLERANCE = 1e-5


class PriorsAndCosts(NamedTuple):
    priors: Array
    costs: Array | None  # as costs[true][assigned], or None if every error costs the same


@dataclass(frozen=True, eq=False)
class DecisionRule(ABC):
    """What every classifier's rule offers. A new one needs only `apply`."""

    priors: Array
    costs: Array | None

    @abstractmethod
    def apply(self, X: Any, output: Output, then: Postprocess = None) -> Array:
        """Any output of the discriminant scores, which are log posteriors up to a row constant."""

    def posterior(self, X: Any) -> Array:
        return self.apply(X, Output.POSTERIOR)

    def log_posterior(self, X: Any) -> Array:
        return self.apply(X, Output.LOG_POSTERIOR)

    def classify(self, X: Any, then: Postprocess = None) -> Array:
        return self.apply(X, Output.LABEL, then)


def priors_and_costs(
    priors: Any, costs: Any, s: ClassSizes, names: Names, checks: Checks | None = None
) -> PriorsAndCosts:
    """The user's settings as arrays, by class code."""
    checks = checks or Checks.starting_on(s.weights)
    priors = _class_priors(priors, s, names, checks)
    return PriorsAndCosts(priors, None if costs is None else _cost_matrix(costs, s, names, checks))


def _class_priors(priors: Any, s: ClassSizes, names: Names, checks: Checks) -> Array:
    """Priors that sum to 1 over the classes that have rows. An empty class gets 0."""
    xp, k = namespace(s.weights), s.n_classes
    if priors is None:
        return s.shares
    if isinstance(priors, str):
        if priors != "equal":
            raise DiscrimError(f'priors must be "equal", a sequence or a mapping; got {priors!r}.')
        priors = [1 / k] * k
    elif hasattr(priors, "items"):
        priors = _priors_by_name(dict(priors.items()), _labels(names, k))
    given = _numbers("priors", priors, (k,), s.weights)
    checks.require(
        xp.all(given >= 0) & (xp.abs(xp.sum(given) - 1) <= _PRIOR_SUM_TOLERANCE),
        Status.BAD_PARAMETER,
        lambda: f"priors must not be negative, and must sum to 1; got {given}.",
    )
    live = xp.where(s.present, given, 0.0)
    total = xp.sum(live)
    checks.require(total > 0, Status.TOO_FEW_CLASSES, lambda: "Every class with rows has prior 0.")
    return divide(live, total)


def log_priors(priors: Array) -> Array:
    xp, possible = namespace(priors), priors > 0
    return xp.where(possible, xp.log(xp.where(possible, priors, 1.0)), -xp.inf)


def _cost_matrix(costs: Any, s: ClassSizes, names: Names, checks: Checks) -> Array:
    xp, k = namespace(s.weights), s.n_classes
    if hasattr(costs, "iterrows"):  # a frame's own items are its columns
        costs = dict(costs.iterrows())
    if hasattr(costs, "items"):
        costs = _costs_by_name(dict(costs.items()), _labels(names, k))
    matrix = _numbers("costs", costs, (k, k), s.weights)
    finite = xp.all(xp.isfinite(matrix))
    checks.require(finite, Status.BAD_PARAMETER, lambda: "costs must be finite.")
    return matrix


def _labels(names: Names, k: int) -> Sequence[Any]:
    return range(k) if names.classes is None else names.classes


def _numbers(name: str, values: Any, shape: tuple[int, ...], like: Array) -> Array:
    try:
        array = to_device(values, like) * 1  # a copy: the caller may change theirs
    except (TypeError, ValueError) as error:
        raise DiscrimError(f"{name} must be numbers; got {values!r}.") from error
    if array.shape != shape:
        # More entries than classes may only mean that some classes have not been seen yet.
        early = array.ndim == len(shape) and min(array.shape) > shape[0]
        raise DiscrimError(
            f"For {shape[0]} classes, {name} must have shape {shape}, not {tuple(array.shape)}.",
            Status.TOO_FEW_CLASSES if early else Status.BAD_PARAMETER,
        )
    return array


def code_of(label: Any, labels: Sequence[Any], source: str) -> int:
    try:
        return labels.index(label)
    except ValueError:
        if isinstance(label, str) and label in (texts := list(map(str, labels))):
            return texts.index(label)  # as on a command line, where everything is text
        raise DiscrimError(
            f"{source} names {label!r}, which is not a class: {listing(map(repr, labels))}.",
            Status.TOO_FEW_CLASSES,
        ) from None


def _priors_by_name(priors: Mapping[Any, Any], labels: Sequence[Any]) -> list[Any]:
    by_code = {code_of(label, labels, "priors"): prior for label, prior in priors.items()}
    if left_out := [label for code, label in enumerate(labels) if code not in by_code]:
        raise DiscrimError(f"priors has no value for class {listing(map(repr, left_out))}.")
    return [by_code[code] for code in range(len(labels))]


def _costs_by_name(costs: Mapping[Any, Any], labels: Sequence[Any]) -> Array:
    """From {true: {assigned: cost}} or {(true, assigned): cost}. Other errors cost 1."""
    matrix = 1 - np.eye(len(labels))
    for key, value in costs.items():
        if hasattr(value, "items"):
            entries = [(key, assigned, cost) for assigned, cost in value.items()]
        elif isinstance(key, tuple) and len(key) == 2:
            entries = [(*key, value)]
        else:
            raise DiscrimError("costs by name must be {true: {assigned: cost}}.")
        for true, assigned, cost in entries:
            matrix[code_of(true, labels, "costs"), code_of(assigned, labels, "costs")] = cost
    return matrix
