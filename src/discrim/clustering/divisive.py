"""Divisive clustering by splinter groups (Macnaughton-Smith; DIANA in Kaufman and Rousseeuw)."""

import heapq

import numpy as np

from ..runtime.arrays import Flags, Floats, Indices

Members = Indices


class _Cluster:
    """For each member, its sum of distances to the others, and the member farthest from it."""

    def __init__(self, D: Floats, members: Members, sums: Floats, farthest: Members) -> None:
        self.members, self.sums, self.farthest = members, sums, farthest
        inside = np.zeros(len(D), bool)
        inside[members] = True
        largest = D[members, farthest]
        # The distance to a member that has left is an upper bound, so update only the largest.
        while not inside[farthest[top := int(largest.argmax())]]:
            row = D[members[top]].take(members)
            farthest[top], largest[top] = members[row.argmax()], row.max()
        self.diameter = float(largest[top])

    def split(self, D: Floats) -> list["_Cluster"]:
        """The member farthest from the rest leaves, and members nearer to the new group follow."""
        members, n = self.members, len(self.members)
        to_old, to_new, moved = self.sums.copy(), np.zeros(n), np.zeros(n, bool)
        mover = int(to_old.argmax())
        for size in range(1, n):
            row = D[members[mover]].take(members)
            to_old -= row
            to_new += row
            moved[mover] = True
            if size == n - 1:
                break
            excess = to_old / (n - size - 1) - to_new / size
            excess[moved] = -np.inf
            if not excess[mover := int(excess.argmax())] > 1e-12 * self.diameter:
                break
        return [self._part(D, moved, to_new[moved]), self._part(D, ~moved, to_old[~moved])]

    def _part(self, D: Floats, mask: Flags, sums: Floats) -> "_Cluster":
        """Sums that come from subtraction are recomputed if most of their digits have cancelled."""
        members = self.members[mask]
        if not sums.max() > 1e-3 * self.sums[mask].max():
            sums = np.array([D[i].take(members).sum() for i in members])
        return _Cluster(D, members, sums, self.farthest[mask])


def divide(D: Floats) -> Floats:
    """The merges in SciPy's format, for a square matrix of distances. A height is a diameter."""
    n = len(D)
    whole = _Cluster(D, np.arange(n), D.sum(axis=1), D.argmax(axis=1))
    merges = np.empty((n - 1, 4))
    waiting = [(-whole.diameter, 0, whole, (n - 2, 0))]  # the cell of `merges` that gets its number
    for step in reversed(range(n - 1)):
        _, _, cluster, cell = heapq.heappop(waiting)
        merges[cell] = n + step
        merges[step, 2:] = cluster.diameter, len(cluster.members)
        for side, part in enumerate(cluster.split(D)):
            if len(part.members) == 1:
                merges[step, side] = part.members[0]
            else:
                heapq.heappush(waiting, (-part.diameter, 2 * (n - step) + side, part, (step, side)))
    return merges
