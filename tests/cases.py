"""The reference cases: see reference/README.md."""

import functools
import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

_FOLDERS = [Path(__file__).parent / "reference"]
if extra := os.environ.get("DISCRIM_REFERENCE"):
    assert any(Path(extra).glob("*/expected.json")), f"no cases in {extra}"
    _FOLDERS.append(Path(extra))
PATHS = {file.parent.name: file.parent for top in _FOLDERS for file in top.glob("*/expected.json")}

every_case = pytest.mark.parametrize("name", sorted(PATHS))


@functools.cache
def load(name):
    cells = np.loadtxt(PATHS[name] / "data.csv", str, delimiter=",", skiprows=1, quotechar='"')
    expected = json.loads((PATHS[name] / "expected.json").read_text(encoding="utf-8"))
    labels, codes = cells[:, -1], np.searchsorted(expected["groups"], cells[:, -1])
    X = cells[:, 1:-1].astype(float)
    return SimpleNamespace(X=X, labels=labels, codes=codes, k=len(expected["groups"]), **expected)


def confusion(true, predicted):
    table = np.zeros((true.max() + 1,) * 2, int)
    np.add.at(table, (true, predicted), 1)
    return table


def agree(case, found):
    """Compare {dotted path: values} with what R computed, and with what was printed."""
    printed = (case.published or {}).get("figures", {})
    for path, values in found.items():
        expected = functools.reduce(
            lambda node, key: node[int(key) if key.isdigit() else key],
            path.split("."),
            case.computed,
        )
        if np.asarray(expected).dtype.kind == "U":
            assert list(values) == expected, path
            continue
        expected = np.array(expected, float)
        assert np.shape(values) == expected.shape, path
        near = abs(values - expected) <= 1e-8 * np.maximum(1, abs(expected))
        assert (near | (np.isnan(values) & np.isnan(expected))).all(), path
        if path.split(".")[-1] in ("p", "p_F", "p_chi2"):
            np.testing.assert_allclose(values, expected, rtol=1e-6, atol=1e-300, err_msg=path)
        if path in printed:
            signed = path.split(".")[-1] in _SIGNED
            _agree_with_print(
                path,
                values * np.array(case.published["axis_signs"] if signed else 1),
                printed[path],
            )


_SIGNED = {"raw_coefficients", "constants", "standardized_within", "centroids", "scores"}
_SIGNED |= {"standardized_total", "structure_within", "structure_total", "structure_between"}


def _agree_with_print(path, values, printed):
    for place, text in np.ndenumerate(np.array(printed, object)):
        if text is not None:
            half_unit = 0.5 * 10.0 ** -len(text.partition(".")[2])
            assert abs(np.asarray(values)[place] - float(text)) <= half_unit + 1e-12, (path, place)
