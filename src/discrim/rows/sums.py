"""Everything that the method needs to know about the rows, in a form that merges exactly."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array, is_foreign, namespace, numerical, record, to_device, total
from ..runtime.dtypes import rounding, to_indices, widest_float
from ..runtime.errors import Checks, DiscrimError, Status
from ..runtime.tracing import detach, factorized, is_traced
from ..runtime.transfers import all_to_host, may_leave_library
from .class_means import ClassMeans, divide, effective_size

# A population is the limit of a sample: at this size n - k rounds to n.
_POPULATION_SIZE = 2.0**60
_MOST_COLUMNS_ON_HOST = 2048  # with more, the factorizations outweigh the small steps


@record
class Scatter(ClassMeans):
    """Per class the weight, the mean and the centred cross-products. `a + b` merges two.

    Attributes
    ----------
    weights : (classes,)
        The sum of the rows' weights.
    rows : (classes,)
        How many rows have a positive weight.
    anchors, offsets : (classes, columns)
        Their sum is the mean. Two parts keep the digits that one large number would round away.
    products : (classes, columns, columns), or (1, columns, columns) when pooled
        Σ w (x - mean)(x - mean)'.
    is_pooled
        Whether the classes' cross-products have been added up.
    resolution : (columns,)
        The machine epsilon of the input, which the rank policy allows for.
    status
        A `Status` code; under `jit` it says why the fields are NaN.
    effective_rows : (classes,)
        Kish's effective sample size, (Σ w)² / Σ w².
    fractional : ()
        1 if any weight is not whole, otherwise 0. With 1, tests treat them as sampling weights.
    precision : ()
        The machine epsilon of the arithmetic that made the sums, wherever they are moved later.
    """

    products: Array
    is_pooled: bool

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

    def __add__(self, other: "Scatter") -> "Scatter":
        return merge([self, other]) if isinstance(other, Scatter) else NotImplemented

    def __radd__(self, zero: int) -> "Scatter":
        return self if zero == 0 else NotImplemented  # lets sum() start

    def with_classes(self, places: Iterable[int], n_classes: int) -> "Scatter":
        """The same among `n_classes` classes, with class i at `places[i]` and the others empty."""
        sources = np.full(n_classes, self.n_classes)
        sources[list(places)] = np.arange(self.n_classes)
        return self.only_classes(sources.tolist())

    def only_classes(self, codes: Iterable[int]) -> "Scatter":
        """Class i takes the sums of class `codes[i]`. The code `n_classes` gives an empty class."""
        xp = namespace(self.weights)
        order = to_indices(list(codes), self.weights)

        def taken(field: Array) -> Array:
            return xp.take(xp.concat([field, xp.zeros_like(field[:1, ...])]), order, axis=0)

        fields = ["weights", "rows", "effective_rows", "anchors", "offsets"]
        if not self.is_pooled:
            fields.append("products")
        return replace(self, **{name: taken(getattr(self, name)) for name in fields})

    def with_columns(self, columns: Iterable[int]) -> "Scatter":
        """The scatter of some of the columns, in the order given."""
        xp = namespace(self.weights)
        chosen = to_indices(list(columns), self.weights)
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

    def pooled(self) -> "Scatter":
        """The same without the separate classes' cross-products."""
        return replace(self, products=self.within[None, ...], is_pooled=True)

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
        result = sums.scatter([rounding(like)] * p, pooled=covariance.ndim == 2)
        return replace(result, status=checks.status)


class Sums(NamedTuple):
    """The fields of a `Scatter` that are added up over the rows."""

    weights: Array
    rows: Array
    anchors: Array
    offsets: Array
    products: Array
    effective_rows: Array
    fractional: Array

    def scatter(self, resolution: Sequence[float], pooled: bool) -> Scatter:
        like, xp = self.weights, namespace(self.weights)
        return Scatter(
            **self._asdict(),
            resolution=to_device(np.array(resolution), like),
            precision=to_device(np.array(float(xp.finfo(like.dtype).eps)), like),
            status=to_device(np.array(Status.OK), like, xp.int32),
            is_pooled=bool(pooled),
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


@numerical
def merge(parts: Iterable[Scatter]) -> Scatter:
    """The scatter of all the parts' rows: their cross-products, plus those of their means.

    Only the means of the parts are in memory at once, so `parts` may stream.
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
    weights, effective, anchors, offsets = (
        xp.stack(field, axis=1) for field in zip(*summaries, strict=True)
    )
    merged = merge_means(weights, effective, anchors, offsets, whole.products.shape[0])
    return replace(whole, **merged._replace(products=whole.products + merged.products)._asdict())


def split_parts(whole: Scatter, parts: int) -> list[Scatter]:
    """A NumPy scatter whose classes are those of several parts, one part after another."""
    if parts == 1:
        return [whole]
    names = [name for name in Sums._fields if name != "fractional"]
    pieces = zip(*(np.split(getattr(whole, name), parts) for name in names), strict=True)
    return [replace(whole, **dict(zip(names, each, strict=True))) for each in pieces]


class MergedMeans(NamedTuple):
    weights: Array
    effective_rows: Array
    anchors: Array
    offsets: Array
    products: Array  # of the parts' means around these


def merge_means(
    weights: Array, effective_rows: Array, anchors: Array, offsets: Array, matrices: int
) -> MergedMeans:
    """From fields of a `Scatter` that have the parts as their second axis."""
    xp, sums = namespace(weights), total(weights)
    shares = divide(weights, sums)[:, None, :]
    anchor = detach(shares @ (anchors + offsets))
    gaps = xp.where(weights[:, :, None] > 0, (anchors - anchor) + offsets, 0.0)
    offset = shares @ gaps
    shape = (matrices, -1, anchors.shape[2])
    weighted = xp.reshape((gaps - offset) * weights[:, :, None], shape)
    products = weighted.mT @ xp.reshape(gaps - offset, shape)
    effective = effective_size(total(divide(shares[:, 0, :] ** 2, effective_rows))[:, 0])
    return MergedMeans(sums[:, 0], effective, anchor[:, 0, :], offset[:, 0, :], products)


def _aligned(a: Scatter, b: Scatter) -> tuple[Scatter, Scatter]:
    """Two scatters that can be added: in a's library, and pooled if either is."""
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


def belongs_on_host(p: int, *values: Any) -> bool:
    """Whether functions of a scatter of p columns should be computed in NumPy, from these values.

    They have hundreds of small steps, and checks. A GPU would wait at each, and JAX compile each.
    """
    return p <= _MOST_COLUMNS_ON_HOST and may_leave_library(*values)


def on_host(s: Scatter) -> Scatter:
    """`s.to_host()`, with one wait for a GPU."""
    if not is_foreign(s.weights):
        return s
    fields = {name: x for name, x in vars(s).items() if name != "is_pooled"}
    fields["status"] = to_device(s.status, s.weights)
    fields |= zip(fields, all_to_host(list(fields.values())), strict=True)
    return replace(s, **fields).to_host()


def traced_if_needed(s: Scatter, *parameters: Any) -> Scatter:
    """Move a host scatter to the device if a parameter is traced, as a shrinkage is in `vmap`."""
    values = (x for p in parameters for x in (p if isinstance(p, list | tuple) else [p]))
    traced = next(filter(is_traced, values), None)
    return s if traced is None or is_foreign(s.weights) else s.to_device(traced)
