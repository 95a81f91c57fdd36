"""The public functions of a scatter, against R."""

import functools

import numpy as np
import pytest

import discrim
from cases import agree, every_case, load
from discrim import DiscrimError
from textbook import close


def figures(name, prefix, result):
    """The fields of a result that the reference has too."""
    known = functools.reduce(dict.get, prefix.split("."), load(name).computed)
    return {
        f"{prefix}.{key}": np.array(getattr(result, key)) for key in known if hasattr(result, key)
    }


@every_case
def test_functions_of_a_scatter(name):
    case = load(name)
    s = discrim.scatter(case.X, case.codes)
    found = figures(name, "anova", discrim.anova(s))
    found |= figures(name, "dimension_tests", discrim.dimension_tests(s))
    found |= figures(name, "pairwise", discrim.pairwise_tests(s))
    scores = discrim.anova(s.projected(discrim.canonical(s).coefficients))
    found |= figures(name, "canonical.score_anova", scores)
    for key, test in discrim.manova(s)._asdict().items():
        found |= figures(name, f"manova.{key}", test)
    assert len(found) == 12 + 7 + 5 + 12 + 20
    if case.computed["box_m"] is None:
        with pytest.raises(DiscrimError, match="singular"):
            discrim.box_m(s)
    else:
        found |= figures(name, "box_m", discrim.box_m(s))
    agree(case, found)


@every_case
def test_varimax(name):
    case = load(name)
    s, expected = discrim.scatter(case.X, case.codes), case.computed["varimax"]
    if expected is None:
        with pytest.raises(DiscrimError, match="nothing to rotate"):
            discrim.varimax(s)
        return
    found = discrim.varimax(s)
    close(found.loadings, expected["loadings"], 1e-6)
    close(found.criterion, expected["criterion"], 1e-6)
    close(abs(found.rotation), np.abs(expected["rotation"]), 1e-6)
    close(found.eigenvalues, discrim.canonical(s).eigenvalues @ found.rotation**2)
