"""Two ways to lay out a block of rows so that sums within the classes have fixed shapes."""

from abc import ABC, abstractmethod

from ..runtime.arrays import Array, Namespace, indices, namespace, total
from ..runtime.dtypes import widest_float
from ..runtime.special_functions import in_one_pass
from ..runtime.tiling import tiles_by_code
from ..runtime.tracing import compiles, stacked_products, take_rows
from .class_means import divide

_TILE_ROWS = 512


class Layout(ABC):
    """Rows with their classes and weights. In a compiled function, the code -1 leaves a row out.

    Attributes
    ----------
    X
        The rows in their own dtype, with zeros for those of weight 0, which may have held NaN.
    totals, rows : (classes,)
        The sum of each class's weights, and how many of them are positive.
    """

    X: Array
    totals: Array
    rows: Array

    @abstractmethod
    def means(self, values: Array) -> Array:
        """The class means of `values`, which are laid out as X is, in their dtype."""

    @abstractmethod
    def minus(self, values: Array, means: Array) -> Array:
        """Each row of `values` minus its class's row of `means`, in the widest float."""

    @abstractmethod
    def products(self, centred: Array, pooled: bool) -> Array:
        """Σ w x x' for each class, or for all together, of a result of `minus`."""

    @abstractmethod
    def heaviest_rows(self) -> Array:
        """For each class, a row of the greatest weight."""

    @abstractmethod
    def squared_shares(self) -> Array:
        """Σ (w / Σ w)² for each class."""


def layout_for(X: Array, codes: Array, weights: Array | None, k: int, pooled: bool) -> Layout:
    """With few classes or few rows, multiplying by zeros is cheaper than sorting."""
    n, p = X.shape
    if pooled:
        height = n // (8 * k)
        in_order = k <= max(16, p // 8) or n * k <= 2**16 or height < 4
    else:
        in_order = k * p <= 16 or n * k * p <= 2**16
        # Tall tiles have more padding, and short ones have more matrices of products.
        height = max(n // (8 * k), min(p, n // (2 * k)))
    if in_order:
        return InOrder(X, codes, weights, k)
    return InTiles(X, codes, weights, k, max(min(height, max(_TILE_ROWS, 4 * p)), 1))


class InOrder(Layout):
    """The rows as they come, and a classes x rows matrix that marks the members of each class."""

    def __init__(self, X: Array, codes: Array, weights: Array | None, k: int) -> None:
        xp = self._xp = namespace(X)
        self._codes, self._weights = codes, weights
        self._members = _members(codes, k, X)
        if weights is None:
            self.X = X
            self.totals = self.rows = total(self._members)[:, 0]
        else:
            self.X = xp.where(weights[:, None] > 0, X, 0.0)
            self.rows = self._members @ xp.astype(weights > 0, weights.dtype)
            self._members = self._members * weights
            self.totals = total(self._members)[:, 0]
        self._shares = divide(self._members, self.totals[:, None])

    def means(self, values: Array) -> Array:
        return _in_dtype_of(values, self._shares) @ values

    def minus(self, values: Array, means: Array) -> Array:
        rest = take_rows(_in_dtype_of(self.totals, -means), self._codes)
        rest += values  # this also widens them, with no copy
        if compiles(rest):
            return self._xp.where(self._codes[:, None] >= 0, rest, 0.0)
        return rest

    def products(self, centred: Array, pooled: bool) -> Array:
        if pooled:
            return _pooled_products(centred, self._weights)
        xp, (k, n), p = self._xp, self._members.shape, centred.shape[1]
        spread = xp.reshape(self._members.mT[:, :, None] * centred[:, None, :], (n, k * p))
        return xp.reshape(spread.mT @ centred, (k, p, p))

    def heaviest_rows(self) -> Array:
        return take_rows(self.X, self._xp.argmax(self._members, axis=1))

    def squared_shares(self) -> Array:
        return total(self._shares * self._shares)[:, 0]


class InTiles(Layout):
    """The rows sorted into tiles of one class each, which are padded with rows of weight 0.

    X is tiles x height x columns. The work for a row does not grow with the number of classes.
    """

    def __init__(self, X: Array, codes: Array, weights: Array | None, k: int, height: int) -> None:
        xp, p = namespace(X), X.shape[1]
        tiles, self._owners = tiles_by_code(codes, k, height)
        rows, self._inside = xp.reshape(tiles, (-1,)), tiles >= 0
        self._xp, self._weighted = xp, weights is not None
        self._members = _members(self._owners, k, X)
        self._weights = counted = xp.astype(self._inside, self._members.dtype)
        self.X = xp.reshape(take_rows(X, rows), (-1, height, p))
        if weights is not None:
            self._weights = counted * xp.reshape(take_rows(weights, rows), (-1, height))
            counted = xp.astype(self._weights > 0, counted.dtype)
            self.X = xp.where(self._weights[:, :, None] > 0, self.X, 0.0)
        self.totals = self._by_class(self._weights)
        self.rows = self.totals if weights is None else self._by_class(counted)
        self._shares = divide(self._weights, take_rows(self.totals, self._owners)[:, None])

    def _by_class(self, values: Array) -> Array:
        return (self._members @ total(values))[:, 0]

    def means(self, values: Array) -> Array:
        by_tile = _in_dtype_of(values, self._shares)[:, None, :] @ values
        return _in_dtype_of(values, self._members) @ by_tile[:, 0, :]

    def minus(self, values: Array, means: Array) -> Array:
        means = take_rows(means, self._owners)[:, None, :]
        wide = _in_dtype_of(self.totals, means)
        if self._weighted:
            return values - wide
        return in_one_pass(_padded_difference, values, self._inside[:, :, None], means, wide)

    def products(self, centred: Array, pooled: bool) -> Array:
        xp, p = self._xp, centred.shape[2]
        if pooled:
            weights = xp.reshape(self._weights, (-1,)) if self._weighted else None
            return _pooled_products(xp.reshape(centred, (-1, p)), weights)
        weighted = centred * self._weights[:, :, None] if self._weighted else centred
        by_tile = xp.reshape(stacked_products(weighted, centred), (-1, p * p))
        return xp.reshape(self._members @ by_tile, (-1, p, p))

    def heaviest_rows(self) -> Array:
        xp, (_, height, p) = self._xp, self.X.shape
        tiles = xp.argmax(self._members * xp.max(self._weights, axis=1), axis=1)
        places = tiles * height + xp.argmax(take_rows(self._weights, tiles), axis=1)
        return take_rows(xp.reshape(self.X, (-1, p)), places)

    def squared_shares(self) -> Array:
        return self._by_class(self._shares * self._shares)


def _members(codes: Array, k: int, like: Array) -> Array:
    return namespace(like).astype(codes == indices(k, like)[:, None], widest_float(like))


def _in_dtype_of(like: Array, values: Array) -> Array:
    return values if values.dtype == like.dtype else namespace(like).astype(values, like.dtype)


def _padded_difference(xp: Namespace, X: Array, inside: Array, means: Array, wide: Array) -> Array:
    """The padding becomes exactly 0, so that products need no weights."""
    return xp.where(inside, X, means) - wide


def _pooled_products(centred: Array, weights: Array | None) -> Array:
    weighted = centred if weights is None else centred * weights[:, None]
    return (weighted.mT @ centred)[None, ...]
