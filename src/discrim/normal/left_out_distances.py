"""Leave-one-out distances for a rule with shrinkage or pooling."""

from typing import Any

from ..rows.sums import Scatter
from ..runtime.arrays import Array, identity, indices, namespace, numerical, to_device, to_host
from ..runtime.loops import Arrays, on_rows, stacked_over
from ..runtime.tracing import branch, compiles
from .closed_form import Removal
from .left_out_covariances import LeftOutCovariances, dot
from .model import NormalModel
from .rule_spec import RuleSpec


class LeftOutDistances:
    """Leave-one-out on the device of the scatter and the model. An automatic intensity is held.

    A row gets NaN if at most the share `least` of a determinant, or of a variance, remains.
    """

    def __init__(
        self, s: Scatter, model: NormalModel, spec: RuleSpec, least: Any, series: bool = True
    ) -> None:
        xp = self.xp = namespace(s.weights)
        # Compiled code has fixed shapes, so it keeps the dropped columns, as zeros.
        self.columns = indices(s.n_columns, s.weights)
        if not compiles(s.weights):
            self.columns = xp.nonzero(model.kept)[0]
            s = s.with_columns(to_host(self.columns))
        self.s, self.spec, self.least = s, spec, least
        self.kept, self.origin = xp.take(model.kept, self.columns), model.origin
        self.centres = self._in_use(model.centres)
        self.covariances = LeftOutCovariances(s, self.kept, model.shrinkage, spec, least, series)

    @numerical
    def __call__(self, X: Array, codes: Array, removed: Removal) -> Arrays:
        """d² and ln|S| for each row and class, without that row. NaN asks for a refit.

        With one covariance, ln|S| is the same for every class, and is given as 0.
        """
        xp, x = self.xp, self._in_use(to_device(X, self.origin) - self.origin)
        u = x - xp.take(self.centres, codes, axis=0)
        usable = xp.isfinite(removed.loss) & xp.all(xp.isfinite(x), axis=1)
        # A row that holds nearly all of a column's spread leaves it constant, and so dropped.
        share = removed.loss[:, None] * u**2 / self.covariances.target
        usable = usable & (xp.max(share, axis=1) < 1 - self.least)
        if not self.spec.pooled:  # the row's class must keep a covariance of its own
            usable = usable & ((xp.take(self.s.rows, codes) > 2) | (removed.loss == 0))
        zeros = xp.zeros_like(x[:, :1] * self.s.weights)
        method = self._linear if self.spec.pooled else self._quadratic
        distances, volumes = on_rows(
            usable, method, (x, u, codes, *removed), (zeros + xp.nan, zeros)
        )
        return distances + xp.where(self.s.present, xp.zeros_like(self.s.weights), xp.inf), volumes

    def cells_per_row(self) -> int:
        """The size of the largest array that a call holds for each row, apart from factoring."""
        k, p = self.centres.shape
        if not self.spec.pooled:
            # A call loops over the classes, so with many classes it must still get many rows.
            return int(max(2 * p, min(k, 256)))
        return int((k + 1) * p)

    def linear_distances(
        self, gaps: Array, solved: Array, inverses: Array | None, stretches: Array
    ) -> Array:
        """d² from each x - m_k and S⁻¹(x - m_k). S⁻¹ itself is given if it was computed.

        The mean of the row's own class moves away from it, which stretches that gap.
        """
        return dot(gaps, solved) * stretches**2

    def _in_use(self, rows: Array) -> Array:
        if compiles(rows):
            return self.xp.where(self.kept, rows, 0.0)
        return self.xp.take(rows, self.columns, axis=1)

    def _linear(self, x: Array, u: Array, codes: Array, *parts: Array) -> Arrays:
        xp, removed, (k, p) = self.xp, Removal(*parts), self.centres.shape
        stretches = xp.where(codes[:, None] == indices(k, codes), removed.stretch[:, None], 1.0)
        gaps, inverses = x[:, None, :] - self.centres, None
        if k > p:  # then the inverse takes fewer solutions than the gaps do
            identities = xp.broadcast_to(identity(p, x), (x.shape[0], p, p))
            inverses, _, regular = self.covariances.solve(identities, u, 0, False, removed)
            inverses = xp.where(regular[:, None, None], inverses, identities)  # positive definite
            solved = gaps @ inverses
        else:
            solved, _, regular = self.covariances.solve(gaps, u, 0, False, removed)
        distances = self.linear_distances(gaps, solved, inverses, stretches)
        return xp.where(regular[:, None], distances, xp.nan), xp.zeros_like(distances)

    def _quadratic(self, x: Array, u: Array, codes: Array, *parts: Array) -> Arrays:
        xp = self.xp

        def of_group(index: Any) -> Arrays:
            """The results for class g, from its members or from the other rows; 0 for the rest."""
            g, members = index // 2, index % 2 == 1

            def of_rows(x: Array, u: Array, *parts: Array) -> Arrays:
                return self._to_class(g, members, x, u, Removal(*parts))

            zeros = xp.zeros_like(x[:, 0]), xp.zeros_like(x[:, 0])
            return on_rows((codes == g) == members, of_rows, (x, u, *parts), zeros)

        results = stacked_over(2 * self.s.n_classes, of_group, x)
        return tuple((each[0::2, :] + each[1::2, :]).mT for each in results)

    def _to_class(self, g: Any, members: Any, x: Array, u: Array, removed: Removal) -> Arrays:
        gaps = x - self.centres[g, :]
        solved, volumes, regular = self.covariances.solve(gaps[:, None, :], u, g, members, removed)
        unstretched = dot(solved[:, 0, :], gaps)
        distances = branch(members, lambda: unstretched * removed.stretch**2, lambda: unstretched)
        return self.xp.where(regular, distances, self.xp.nan), volumes
