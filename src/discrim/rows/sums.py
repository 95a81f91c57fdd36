"""Everything that the method needs to know about the rows, in a form that merges exactly."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import (
    Array,
    at_least,
    detach,
    factorized,
    indices,
    is_foreign,
    is_traced,
    namespace,
    numerical,
    record,
    to_device,
    total,
    widest_float,
)
from ..runtime.errors import Checks, DiscrimError, Status
from .table import rounding

# A population is the limit of a sample: at this size n - k rounds to n.
_POPULATION_SIZE = 2.0**60
_FLOAT64_EPS = np.float64(2.0**-52)


@record
class Scatter:
    """Per class the weight, the mean and the centred cross-products. `a + b` merges two.

    Attributes
    ----------
    weights : (classes,)
        The sum of the rows' weights.
    rows : (classes,)
        How many rows have a positive weight.
    anchors, offsets : (classes, columns)
        Their sum is the mean. Held apart, they keep the digits that a large origin rounds away.
    products : (classes, columns, columns), or (1, columns, columns) when pooled
        Σ w (x - mean)(x - mean)'.
    resolution : (columns,)
        The machine epsilon of the input, which the rank policy allows for.
    status
        A `Status` code; under `jit` it says why the fields are NaN.
    effective_rows : (classes,)
        Kish's effective sample size, (Σ w)² / Σ w².
    fractional : ()
        1 if any weight is not whole, and else 0. Tests then take the weights as sampling weights.
    precision : ()
        The machine epsilon of the arithmetic that made the sums, wherever they are moved later.
    """

    weights: Array
    rows: Array
    anchors: Array
    offsets: Array
    products: Array
    resolution: Array
    status: Array
    effective_rows: Array
    fractional: Array
    precision: Array

    @property
    def n_classes(self) -> int:
        return int(self.anchors.shape[-2])

    @property
    def n_columns(self) -> int:
        return int(self.anchors.shape[-1])

    @property
    def is_pooled(self) -> bool:
        return bool(self.products.shape[-3] != self.n_classes)

    @property
    def present(self) -> Array:
        """Which classes have any rows."""
        return self.weights > 0

    @property
    def shares(self) -> Array:
        return divide(self.weights, total(self.weights))

    @property
    def sizes(self) -> Array:
        """How many cases each class counts for in tests."""
        return namespace(self.weights).where(self.fractional > 0, self.effective_rows, self.weights)

    @property
    def means(self) -> Array:
        return self.anchors + self.offsets

    @property
    def within(self) -> Array:
        """W, the pooled within-class cross-products."""
        return namespace(self.products).sum(self.products, axis=-3)

    @property
    @numerical
    def between(self) -> Array:
        """B = Σ n_k (m_k - m)(m_k - m)'."""
        deviations = self.deviations()
        return (deviations * self.weights[:, None]).mT @ deviations

    def means_from(self, origin: Array) -> Array:
        """m_k - origin, with no loss of digits; 0 for an empty class."""
        gaps = (self.anchors - origin) + self.offsets
        return namespace(gaps).where(self.present[:, None], gaps, 0.0)

    def origin(self) -> Array:
        """The point within the range of the class means that lies nearest to zero.

        It is no larger than any class's values, so subtracting it from a row loses no more than
        the row's own rounding did. The grand mean would, if one class lay far from the rest.
        """
        xp, present = namespace(self.anchors), self.present[:, None]
        means = detach(self.means)
        lowest = xp.min(xp.where(present, means, xp.inf), axis=0)
        highest = xp.max(xp.where(present, means, -xp.inf), axis=0)
        return xp.where(highest < 0, highest, xp.where(lowest > 0, lowest, 0.0))

    def deviations(self) -> Array:
        """m_k - m, the class means less the grand mean; 0 for an empty class."""
        gaps = self.means_from(self.origin())
        return namespace(gaps).where(self.present[:, None], gaps - self.shares @ gaps, 0.0)

    def __add__(self, other: "Scatter") -> "Scatter":
        return merge([self, other]) if isinstance(other, Scatter) else NotImplemented

    def __radd__(self, zero: int) -> "Scatter":
        return self if zero == 0 else NotImplemented  # lets sum() start

    def with_classes(self, places: Iterable[int], n_classes: int) -> "Scatter":
        """The same among `n_classes` classes, with class i at `places[i]` and the others empty."""
        xp = namespace(self.weights)
        sources = np.full(n_classes, self.n_classes)
        sources[list(places)] = np.arange(self.n_classes)
        order = to_device(sources, self.weights, indices(0, self.weights).dtype)

        def spread(field: Array) -> Array:
            return xp.take(xp.concat([field, xp.zeros_like(field[:1, ...])]), order, axis=0)

        fields = ["weights", "rows", "effective_rows", "anchors", "offsets"]
        if not self.is_pooled:
            fields.append("products")
        return replace(self, **{name: spread(getattr(self, name)) for name in fields})

    def with_columns(self, columns: Iterable[int]) -> "Scatter":
        """The scatter of some of the columns, in the order given."""
        xp = namespace(self.weights)
        chosen = to_device(list(columns), self.weights, indices(0, self.weights).dtype)
        return replace(
            self,
            anchors=xp.take(self.anchors, chosen, axis=1),
            offsets=xp.take(self.offsets, chosen, axis=1),
            products=xp.take(xp.take(self.products, chosen, axis=1), chosen, axis=2),
            resolution=xp.take(self.resolution, chosen),
        )

    @numerical
    def projected(self, coefficients: Array) -> "Scatter":
        """The scatter of the scores `(x - grand mean) @ coefficients`."""
        xp, means = namespace(self.weights), self.deviations() @ coefficients
        return replace(
            self,
            anchors=means,
            offsets=xp.zeros_like(means),
            products=coefficients.mT @ self.products @ coefficients,
            resolution=xp.zeros_like(means[0, :]) + xp.finfo(means.dtype).eps,
        )

    def to_host(self) -> "Scatter":
        return self.to_device(np.empty(0))

    def to_device(self, like: Array) -> "Scatter":
        """In the library and on the device of `like`, keeping the digits of the means."""
        xp, dtype = namespace(like), widest_float(like)
        anchors = to_device(self.anchors, like, dtype)
        narrowed = xp.finfo(dtype).bits < namespace(self.anchors).finfo(self.anchors.dtype).bits
        lost = (
            self.anchors - to_device(anchors, self.anchors)
            if narrowed and not is_traced(anchors)
            else 0.0
        )
        return Scatter(
            weights=to_device(self.weights, anchors),
            rows=to_device(self.rows, anchors),
            anchors=anchors,
            offsets=to_device(self.offsets + lost, anchors),
            products=to_device(self.products, anchors),
            resolution=to_device(self.resolution, anchors),
            status=to_device(self.status, like, xp.int32),
            effective_rows=to_device(self.effective_rows, anchors),
            fractional=to_device(self.fractional, anchors),
            precision=at_least(to_device(self.precision, anchors), float(xp.finfo(dtype).eps)),
        )

    def pooled(self) -> "Scatter":
        """The same without the separate classes' cross-products."""
        return replace(self, products=self.within[None, ...])

    @classmethod
    @numerical
    def from_parameters(cls, means: Any, covariance: Any, counts: Any = None) -> "Scatter":
        """The scatter of known populations or, given `counts`, of a sample's summary.

        `means` is classes x columns. `covariance` is one matrix, or one for each class; with
        `counts`, its divisor is taken to be n - k, or n_g - 1.
        """
        like = next(filter(is_foreign, (covariance, means)), None)
        like = np.asarray(covariance) if like is None else like
        xp, dtype = namespace(like), widest_float(like)
        means, covariance = to_device(means, like, dtype), to_device(covariance, like, dtype)
        k, p = means.shape if means.ndim == 2 else (0, 0)
        if not p or covariance.shape not in ((p, p), (k, p, p)):
            raise DiscrimError(
                "means must be classes x columns, and covariance columns x columns (once, or for "
                f"each class); got shapes {tuple(means.shape)} and {tuple(covariance.shape)}."
            )
        sizes = to_device([_POPULATION_SIZE] * k if counts is None else counts, means) * 1  # a copy
        if sizes.shape != (k,):
            raise DiscrimError(f"counts needs one value for each of {k} classes.")
        df = sizes - 1 if covariance.ndim == 3 else xp.sum(sizes - 1, keepdims=True)
        checks = Checks.starting_on(means)
        checks.require(xp.all(sizes >= 1), Status.BAD_WEIGHT, lambda: "counts must be 1 or more.")
        _check_parameters(means, xp.reshape(covariance, (-1, p, p)), rounding(like), checks)
        products = checks.nan_if_failed(covariance * df[:, None, None])
        anchors = xp.zeros_like(means) + means  # a copy: the caller may change theirs
        sums = Sums(sizes, sizes, anchors, means * 0, products, sizes, to_device(0, means))
        return replace(sums.scatter([rounding(like)] * p), status=checks.status)


class Sums(NamedTuple):
    """The fields of a `Scatter` that are added up over the rows."""

    weights: Array
    rows: Array
    anchors: Array
    offsets: Array
    products: Array
    effective_rows: Array
    fractional: Array

    def scatter(self, resolution: Sequence[float]) -> Scatter:
        weights, rows, anchors, offsets, products, effective_rows, fractional = self
        if type(weights) is np.ndarray:  # small fits notice the general conversions
            numbers = np.array(resolution), np.zeros((), np.int32), _FLOAT64_EPS
        else:
            xp = namespace(weights)
            eps = float(xp.finfo(weights.dtype).eps)
            numbers = (
                to_device(resolution, weights),
                to_device(0, weights, xp.int32),
                to_device(eps, weights),
            )
        eps_of_input, status, precision = numbers
        return Scatter(
            weights,
            rows,
            anchors,
            offsets,
            products,
            eps_of_input,
            status,
            effective_rows,
            fractional,
            precision,
        )


def _check_parameters(means: Array, covariances: Array, eps: float, checks: Checks) -> None:
    xp = namespace(means)
    finite = xp.all(xp.isfinite(means)) & xp.all(xp.isfinite(covariances))
    checks.require(finite, Status.NOT_FINITE, lambda: "means and covariance must be finite.")
    sds = xp.sqrt(xp.abs(xp.linalg.diagonal(detach(covariances))))
    sds = xp.where(sds > 0, sds, 1.0)
    correlations = detach(covariances) / sds[:, :, None] / sds[:, None, :]
    eigenvalues = factorized(xp.linalg.eigvalsh, correlations)
    checks.require(
        xp.all(xp.abs(correlations - correlations.mT) <= eps**0.5)
        & xp.all(eigenvalues >= -4 * eps * means.shape[1] ** 0.5),
        Status.BAD_PARAMETER,
        lambda: "covariance must be symmetric, with no negative eigenvalue.",
    )


def divide(top: Array, bottom: Array) -> Array:
    """top / bottom, for a top that vanishes when the bottom does. The gradient stays finite."""
    return top / namespace(bottom).where(bottom > 0, bottom, 1.0)


def effective_size(squared_shares: Array) -> Array:
    """(Σ w)² / Σ w², from Σ (w / Σ w)². It is 0 for no rows."""
    return detach(divide(namespace(squared_shares).sign(squared_shares), squared_shares))


@numerical
def merge(parts: Iterable[Scatter]) -> Scatter:
    """The scatter of all the parts' rows: their cross-products, plus those of their means.

    Only the means of the parts are held at once, so `parts` may stream.
    """
    stream = iter(parts)
    whole = next(stream)
    xp = namespace(whole.weights)
    summaries = [(whole.weights, whole.effective_rows, whole.anchors, whole.offsets)]
    for part in stream:
        whole, part = _aligned(whole, part)
        summaries.append((part.weights, part.effective_rows, part.anchors, part.offsets))
        whole = replace(
            whole,
            rows=whole.rows + part.rows,
            products=whole.products + part.products,
            resolution=xp.maximum(whole.resolution, part.resolution),
            status=xp.where(whole.status == 0, part.status, whole.status),
            fractional=xp.maximum(whole.fractional, part.fractional),
            precision=xp.maximum(whole.precision, part.precision),
        )
    if len(summaries) == 1:
        return whole
    stacked = (xp.stack(field, axis=1) for field in zip(*summaries, strict=True))
    weights, effective, anchors, offsets = stacked
    sums = total(weights)
    shares = divide(weights, sums)[:, None, :]
    anchor = detach(shares @ (anchors + offsets))
    gaps = xp.where(weights[:, :, None] > 0, (anchors - anchor) + offsets, 0.0)
    offset = shares @ gaps
    shape = (whole.products.shape[0], -1, whole.n_columns)
    weighted = xp.reshape((gaps - offset) * weights[:, :, None], shape)
    products = whole.products + weighted.mT @ xp.reshape(gaps - offset, shape)
    return replace(
        whole,
        weights=sums[:, 0],
        effective_rows=effective_size(total(divide(shares[:, 0, :] ** 2, effective))[:, 0]),
        anchors=anchor[:, 0, :],
        offsets=offset[:, 0, :],
        products=products,
    )


def _aligned(a: Scatter, b: Scatter) -> tuple[Scatter, Scatter]:
    """Two scatters in one form: in a's library, and pooled if either is."""
    if a.anchors.shape != b.anchors.shape:
        raise DiscrimError(
            f"Cannot merge a scatter of {a.n_classes} classes and {a.n_columns} columns "
            f"with one of {b.n_classes} classes and {b.n_columns} columns."
        )
    if is_foreign(a.weights) or is_foreign(b.weights):
        if is_traced(b.weights) and not is_foreign(a.weights):
            raise TypeError("Under jit, the scatter on the left of + must hold JAX arrays too.")
        b = b.to_device(a.weights)
    return (a, b) if a.is_pooled == b.is_pooled else (a.pooled(), b.pooled())


def traced_if_needed(s: Scatter, *parameters: Any) -> Scatter:
    """A host scatter joins a traced parameter, as when `vmap` runs over shrinkages."""
    values = (
        x for each in parameters for x in (each if isinstance(each, list | tuple) else [each])
    )
    traced = next(filter(is_traced, values), None)
    return s if traced is None or is_foreign(s.weights) else s.to_device(traced)
