"""Another way to store rows supplies the two operations, and no caller changes."""

import numpy as np

from discrim import LDA
from discrim.rows.scatter import reduce_rows
from discrim.rows.scoring import score_table
from discrim.rows.table import Table, placeholder
from textbook import close, posterior, random_table


class Transposed(Table):
    """Its `data` are only zeros, so any result that does not come from the two below is wrong."""

    def __init__(self, columns):
        super().__init__(placeholder(columns.shape[::-1], float))
        self.columns = columns


reduce_rows.register(Transposed, lambda table, *rest: reduce_rows(Table(table.columns.T), *rest))
score_table.register(Transposed, lambda table, *rest: score_table(Table(table.columns.T), *rest))


def test_it_is_fitted_and_scored():
    X, y = random_table(0)
    table = Transposed(np.array(X.T))
    close(LDA().fit(table, y).predict_proba(table), posterior(X, y))
