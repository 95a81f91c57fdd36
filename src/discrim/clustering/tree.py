"""A hierarchy of clusters, and the ways to cut it and draw it."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..data.columns import check_same_columns
from ..data.frames import read_table
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Array, Floats, Indices, numerical, to_device
from ..runtime.dtypes import to_indices, widest_float
from ..runtime.errors import DiscrimError, check_choice
from ..runtime.placement import host_argument

_MOST_SHOWN = 50
_LINE_COLOUR = "#0072b2"
_CUT_STYLE = {"color": "#d55e00", "linestyle": "--"}


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """What `cluster` returns.

    Attributes
    ----------
    merges : (objects - 1, 4)
        As in SciPy: the two clusters joined, the height, and the size. Step t makes cluster n + t.
    linkage, metric, of
        How it was made.
    columns
        The names of the table's columns, if it had any.
    """

    merges: Floats
    linkage: str
    metric: str
    of: str
    columns: Sequence[Any] | None
    _first_column: Floats  # of the table
    _scatter: Scatter | None = None  # of the variables, if they were what was clustered

    def __len__(self) -> int:
        return len(self.merges) + 1

    def __repr__(self) -> str:
        return f"<Tree of {len(self):,} {self.of}: {self.linkage} linkage, {self.metric} distance>"

    @property
    def heights(self) -> Floats:
        """The distance at each merge, in order. With centroid linkage they may decrease."""
        return self.merges[:, 2]

    @property
    def clusters_at_largest_jump(self) -> int:
        """How many clusters there are just before the heights increase most."""
        return len(self) - 1 - int(np.diff(self.heights).argmax()) if len(self) > 2 else 2

    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> Indices:
        """Each object's cluster, numbered from 0 in order of first appearance.

        The cut leaves `n_clusters`, or stops before the first merge above `height`. With neither,
        it is at the largest jump.
        """
        n, height = len(self), host_argument(height)
        if height is not None:
            if n_clusters is not None or height != height:
                raise DiscrimError("Give either n_clusters or a height.")
            n_clusters = n - int(np.count_nonzero(np.maximum.accumulate(self.heights) <= height))
        count = self.clusters_at_largest_jump if n_clusters is None else n_clusters
        if not isinstance(count, Integral) or not 1 <= count <= n:
            raise DiscrimError(f"n_clusters must be a whole number from 1 to {n}; got {count!r}.")
        roots, steps = np.arange(2 * n - 1), n - int(count)
        roots[self.merges[:steps, :2].astype(np.intp)] = n + np.arange(steps)[:, None]
        for _ in range(n.bit_length()):  # each round doubles the steps taken toward the root
            roots = roots[roots]
        _, firsts, labels = np.unique(roots[:n], return_index=True, return_inverse=True)
        return np.argsort(np.argsort(firsts))[labels]

    def partitions(self, thresholds: Sequence[float]) -> Indices:
        """Objects x thresholds: the cut at each.

        On a nearest-neighbour tree this is the threshold algorithm, in which objects are linked if
        they are no farther apart than the threshold.
        """
        return np.column_stack([self.cut(height=height) for height in host_argument(thresholds)])

    def require_same_order(self, table: Table, rows: Indices) -> None:
        """The tree's first column, if present, must sort the rows as before, in any units."""
        if self.columns is not None and self.columns[0] in (names := list(table.names or ())):
            in_order, j = rows[self._first_column.argsort()], names.index(self.columns[0])
            if (np.diff(table.subset(in_order, [j]).read_all(np.float64)[:, 0]) < 0).any():
                raise DiscrimError("The rows are not those of the tree, or not in the same order.")

    def representatives(self, n_clusters: int | None = None) -> list[int]:
        """For each cluster of variables, the one with the most variance in common with the rest."""
        clusters, R = self._variable_clusters(n_clusters)
        return [int(c[(R[np.ix_(c, c)] ** 2).sum(axis=1).round(12).argmax()]) for c in clusters]

    @numerical
    def reduce(self, X: Any, n_clusters: int | None = None, by: str = "representative") -> Array:
        """One column of X for each cluster of variables: its "representative", or a "summary".

        A summary is the first principal component of the standardized variables, with variance 1.
        """
        check_choice("by", by, ("representative", "summary"))
        clusters, R = self._variable_clusters(n_clusters)
        table, s = read_table(X, "raise"), self._variables()
        if table.names is not None and self.columns is not None:
            check_same_columns(self.columns, table.names)
        if table.p != len(self):
            raise DiscrimError(f"X has {table.p} columns, but the tree has {len(self)}.")
        xp, rows = table.xp, table.read_all()
        if by == "representative":
            return xp.take(rows, to_indices(self.representatives(n_clusters), rows), axis=1)
        sds, summaries = np.sqrt(np.diag(s.within) / (s.weights[0] - 1)), []
        for c in clusters:
            variances, axes = np.linalg.eigh(R[np.ix_(c, c)])
            axis = axes[:, -1] * np.sign(axes[np.abs(axes[:, -1]).round(12).argmax(), -1])
            slopes = axis / np.where(sds[c] > 0, sds[c], 1) / np.sqrt(variances[-1] or 1)
            values = xp.astype(xp.take(rows, to_indices(c, rows), axis=1), widest_float(rows))
            centred = values - to_device(s.means[0, c], values)
            summaries.append(centred @ to_device(slopes, values))
        return xp.stack(summaries, axis=1)

    def _variables(self) -> Scatter:
        if self._scatter is None:
            raise DiscrimError('Only a tree of variables (of="variables") can reduce a table.')
        return self._scatter

    def _variable_clusters(self, n_clusters: int | None) -> tuple[list[Indices], Floats]:
        products, labels = self._variables().within, self.cut(n_clusters)
        norms = np.sqrt(np.diag(products))
        norms = np.where(norms > 0, norms, 1)
        clusters = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
        return clusters, products / norms / norms[:, None]

    def plot(self, name: str = "dendrogram", ax: Any = None, n_clusters: int | None = None) -> Any:
        """Draw the "dendrogram" or the "heights" by step, mark the cut, and return the axes."""
        check_choice("name", name, ("dendrogram", "heights"))
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        self.draw(name, ax, n_clusters)
        return ax

    def draw(self, name: str, ax: Any, n_clusters: int | None, ids: Any = None) -> str:
        """Draw one plot, and return its caption."""
        count = int(self.cut(n_clusters).max()) + 1
        if name == "heights":
            return self._draw_heights(ax, count)
        return self._draw_dendrogram(ax, count, self.columns if self.of == "variables" else ids)

    def _draw_dendrogram(self, ax: Any, count: int, names: Sequence[Any] | None) -> str:
        from scipy.cluster.hierarchy import dendrogram

        n = len(self)

        def leaf(node: int) -> str:
            if node >= n:
                return f"({self.merges[node - n, 3]:,.0f})"
            return str(node if names is None else names[node])[:24]

        shape = dendrogram(self.merges, _MOST_SHOWN, "lastp", no_plot=True, leaf_label_func=leaf)
        for x, y in zip(shape["icoord"], shape["dcoord"], strict=True):
            ax.plot(x, y, color=_LINE_COLOUR, linewidth=1.2)
        places = 5 + 10 * np.arange(len(shape["ivl"]))
        ax.set_xticks(places, shape["ivl"], rotation=90, fontsize="small", parse_math=False)
        ax.set(ylabel="distance", ylim=(0, None))
        if 1 < count < n:
            ax.axhline(self.heights[n - count - 1 : n - count + 1].mean(), **_CUT_STYLE)
        caption = f"The dashed line cuts the tree into {count} clusters."
        if n > _MOST_SHOWN:
            caption += f" Only the last {_MOST_SHOWN} clusters are shown, with their sizes."
        return caption

    def _draw_heights(self, ax: Any, count: int) -> str:
        steps = np.arange(1, len(self))[-_MOST_SHOWN:]
        ax.plot(steps, self.heights[-_MOST_SHOWN:], color=_LINE_COLOUR, marker="o", markersize=3)
        ax.axvline(len(self) - count + 0.5, **_CUT_STYLE)
        ax.set(xlabel="step", ylabel="distance of the merge")
        ax.locator_params("x", integer=True)
        return f"A jump marks a merge of distant clusters. The dashed line leaves {count} clusters."
