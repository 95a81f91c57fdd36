"""Errors and warnings."""

import numpy as np
import pandas as pd
import pytest

from discrim import LDA, DiscrimWarning, analyze

X = np.random.default_rng(0).normal(size=40)
TABLE = pd.DataFrame({"x": X, "twice": 2 * X, "note": list("abcd") * 10, "group": [0, 1] * 20})


@pytest.mark.parametrize(
    "call",
    [lambda: LDA().fit(TABLE[["x", "twice"]], TABLE.group), lambda: analyze(TABLE, "group")],
    ids=["fit", "study"],
)
def test_a_warning_points_at_the_line_of_the_user(call):
    with pytest.warns(DiscrimWarning) as caught:
        call()
    assert {warning.filename for warning in caught} == {__file__}
