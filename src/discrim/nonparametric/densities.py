"""Kernel estimates of each class's density, in logs."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import (
    Array,
    Floats,
    compiled_whole,
    dtype_for,
    indices,
    namespace,
    to_device,
    to_host,
)
from ..runtime.errors import DiscrimError, check_choice
from ..runtime.kernels import cpu_kernel
from .neighbours import TIE
from .search import query_blocks, squared_distances
from .training_rows import TrainingRows

# The power s in (1 - t² / r²)^s; -1 stands for the normal kernel.
POWERS = {"normal": -1, "uniform": 0, "epanechnikov": 1, "biweight": 2, "triweight": 3}


class Window(NamedTuple):
    kernel: str
    radius: float | None


def _log_peak(power: int, p: int) -> float:
    """ln K(0) at radius 1: for the others, c_s over the volume of the ball."""
    if power < 0:
        return -p / 2 * math.log(2 * math.pi)
    ball = p / 2 * math.log(math.pi) - math.lgamma(p / 2 + 1)
    return sum(math.log1p(p / (2 * j)) for j in range(1, power + 1)) - ball


def reference_radii(power: int, p: int, sizes: Floats) -> Floats:
    """Those of least integrated squared error if the classes are normal: (A / n)^(1 / (p + 4)).

    A = 4 (2√π)^p ∫K² / ((p + 2) μ²), where μ is the kernel's variance along an axis.
    """
    log_a = math.log(4 / (p + 2))
    if power >= 0:
        roughness = 2 * _log_peak(power, p) - _log_peak(2 * power, p)
        log_a += p / 2 * math.log(4 * math.pi) + roughness + 2 * math.log(p + 2 * power + 2)
    return np.asarray(np.exp((log_a - np.log(np.maximum(sizes, 1))) / (p + 4)))


class Densities:
    def __init__(self, sample: TrainingRows) -> None:
        self.sample, self._sizes = sample, sample.sizes
        self._staying = sample.weights - sample.removed_weights()
        metric, k = sample.metric, sample.n_classes
        self._spaces = list(range(k)) if len(metric.axes) > 1 else [0] * k
        members = [np.flatnonzero(sample.codes == code) for code in range(k)]
        self._places = np.empty(len(sample.codes), np.intp)  # of each row within its class
        self._clouds = {}
        self._compiled: dict[int, Callable[..., Floats]] = {}
        for code, (rows, g) in enumerate(zip(members, self._spaces, strict=True)):
            self._places[rows] = np.arange(len(rows))
            points = metric.coordinates(sample.rows[rows].astype(float, copy=False), g)
            if len(rows):
                self._clouds[code] = points, sample.weights[rows]

    def __reduce__(self) -> tuple[Any, ...]:
        return Densities, (self.sample,)

    def _smoothers(self, like: Array, n: int) -> dict[int, Callable[..., Floats]]:
        """For each class, a function that sums the kernel over its rows."""
        if not (kernel := cpu_kernel("smooth", n, len(self._places), like=like)):
            return {code: _portable(like, *cloud) for code, cloud in self._clouds.items()}
        self._compiled = self._compiled or {c: kernel.Smoother(*x) for c, x in self._clouds.items()}
        return self._compiled

    def check(self, window: Window) -> None:
        check_choice("kernel", window.kernel, tuple(POWERS))
        radius = window.radius
        if radius is not None and not (isinstance(radius, Real) and 1e-150 < radius < 1e150):
            raise DiscrimError(f"radius must be a positive number, or None; got {radius!r}.")

    def width(self, windows: Sequence[Window]) -> int:
        return max(len(windows) * len(self._sizes), 256)

    def radii(self, window: Window) -> Floats:
        """One for each class, in the metric's coordinates."""
        metric = self.sample.metric
        if window.radius is not None:
            return np.full(len(self._sizes), window.radius / metric.unit)
        power, p = POWERS[window.kernel], metric.axes.shape[2]
        return reference_radii(power, p, self.sample.sizes_for_radii) * metric.spread

    def log_sum_function(
        self, like: Array, n: int, windows: Sequence[Window]
    ) -> Callable[..., Floats]:
        """A function from rows to rows x windows x classes values of ln Σ w K(x - x_i).

        If the rows are the sample's `own`, given by number, each is left out.
        """
        metric, smoothers = self.sample.metric, self._smoothers(like, n)

        def log_sums(X: Array, own: NDArray[np.intp] | None = None) -> Floats:
            logs, Z = np.full((X.shape[0], len(windows), len(self._sizes)), -np.inf), None
            for code, smooth in smoothers.items():
                g = self._spaces[code]
                Z = metric.coordinates(X, g) if Z is None or g else Z
                skipped = np.full(X.shape[0], -1, np.intp)
                if own is not None:
                    mine = self.sample.codes[own] == code
                    skipped[mine] = self._places[own[mine]]
                    copies = np.log(self._staying[own] * mine)
                for i, window in enumerate(windows):
                    power, radius = POWERS[window.kernel], self.radii(window)[code]
                    sums = smooth(Z, skipped, (0.5 if power < 0 else 1) / radius**2, power, TIE)
                    sums = sums if own is None else np.logaddexp(sums, copies)
                    p = Z.shape[1]
                    volume = p * np.log(radius) + metric.log_volumes[g]
                    logs[:, i, code] = sums + (_log_peak(power, p) - volume)
            return logs

        return log_sums


def _portable(like: Array, points: Floats, weights: Floats) -> Callable[..., Floats]:
    cloud = to_device(points.T, like), to_device(weights, like)
    add_up = compiled_whole(_log_sums, like, (5, 6))

    def smooth(Z: Array, skipped: NDArray[np.intp], *shape: Any) -> Floats:
        left_out = to_device(skipped, Z, dtype_for(Z, "signed integer"))
        scale, pieces = float(shape[0]), query_blocks(Z, len(points))
        parts = [add_up(*cloud, Z[rows, :], left_out[rows], scale, *shape[1:]) for rows in pieces]
        return np.concatenate(list(map(to_host, parts))).astype(float)

    return smooth


def _log_sums(
    columns: Array, weights: Array, Z: Array, skipped: Array, scale: float, power: int, edge: float
) -> Array:
    """The kernel's definition. A point within `edge` of the rim is on it."""
    xp = namespace(Z)
    own = skipped[:, None] == indices(columns.shape[1], Z)
    squares = xp.where(own, xp.inf, squared_distances(Z, columns) * scale)
    if power < 0:
        least = xp.min(squares, axis=1)
        least = xp.where(xp.isinf(least), 0.0, least)
        return xp.log(xp.exp(least[:, None] - squares) @ weights) - least
    inside = 1 - squares > (edge if power else -edge)
    return xp.log(xp.where(inside, (1 - squares) ** power, 0.0) @ weights)
