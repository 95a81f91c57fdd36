"""What CONTRIBUTING.md says of the source. import-linter checks the order of the layers."""

import ast
import graphlib
import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import discrim

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src"
TREES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in SOURCE.rglob("*.py")
}


def layer(module):
    return module.split(".")[1]


def nodes(kind):
    return [(m, node) for m, tree in TREES.items() for node in ast.walk(tree) if type(node) is kind]


def imports():
    """Each module with every dotted name that it imports, in functions too."""
    found = [(module, alias.name) for module, node in nodes(ast.Import) for alias in node.names]
    for module, node in nodes(ast.ImportFrom):
        base = module.split(".")[: -node.level] if node.level else []
        start = [*base, *filter(None, [node.module])]
        found += [(module, ".".join([*start, alias.name])) for alias in node.names]
    assert len(found) > 1000
    return found


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_modules_import_each_other_in_a_circle():
    needs = {module: set() for module in TREES}
    for module, name in imports():
        needs[module] |= {name, name.rpartition(".")[0]} & TREES.keys()
    graphlib.TopologicalSorter(needs).prepare()


def test_no_private_name_is_imported():
    """Neither one of another module of ours, nor one of scikit-learn or any other library."""
    assert not [pair for pair in imports() if any(map(is_private, pair[1].split(".")))]


def test_no_layer_uses_the_private_attributes_of_another():
    own = {(layer(m), node.name) for m, node in nodes(ast.FunctionDef)}
    own |= {(layer(m), node.id) for m, node in nodes(ast.Name) if type(node.ctx) is ast.Store}
    attributes = {(layer(m), node.attr, type(node.ctx)) for m, node in nodes(ast.Attribute)}
    own |= {(folder, name) for folder, name, use in attributes if use is ast.Store}
    documented = {"_replace", "_asdict", "_fields", "_make", "_getframe", "_exit", "_meta"}
    used = {(folder, name) for folder, name, _ in attributes if is_private(name)}
    assert {name for _, name in used - own} <= documented
    stored = [(m, node) for m, node in nodes(ast.Attribute) if type(node.ctx) is ast.Store]
    assert not [m for m, x in stored if is_private(x.attr) and ast.unparse(x.value) != "self"]


def test_array_libraries_and_kernels_are_named_only_in_runtime():
    libraries = {"jax", "cupy", "cupyx", "torch", "numba", "array_api_compat", "discrim_kernels"}
    tests = {"is_jax", "is_cupy"}
    users = {m for m, name in imports() if (libraries | tests) & set(name.split("."))}
    for module, node in nodes(ast.Constant):
        if isinstance(node.value, str) and node.value.split(".")[0] in libraries:
            users.add(module)
    users |= {module for module, node in nodes(ast.Attribute) if node.attr == "engine"}
    assert set(map(layer, users)) == {"runtime"}


def test_only_the_data_layer_asks_what_x_is():
    questions = {"is_file", "is_dask", "narwhals", "dask"}
    users = {m for m, name in imports() if questions & set(name.split("."))}
    assert set(map(layer, users)) == {"data"}


def test_text_and_lists_are_not_multiplied_by_a_condition():
    conditions = ast.Compare, ast.BoolOp
    for module, node in nodes(ast.BinOp):
        text = isinstance(node.left, ast.JoinedStr | ast.List)
        text = text or isinstance(getattr(node.left, "value", None), str)
        assert not (text and type(node.op) is ast.Mult and type(node.right) in conditions), module


def test_each_public_function_is_in_the_file_of_its_name():
    for name in discrim.__all__:
        if not inspect.isclass(public := getattr(discrim, name)):
            assert public.__module__.endswith(f".{name}")


def test_the_tests_mirror_the_source():
    folders = {path.parent.name for path in (SOURCE / "discrim").glob("*/__init__.py")}
    assert {path.parent.name for path in ROOT.glob("tests/*/test_*.py")} == folders


def test_the_command_fits_and_scores_without_scikit_learn(tmp_path):
    rows = np.random.default_rng(0).normal(size=(40, 2))
    pd.DataFrame(rows, columns=["a", "b"]).assign(g=["x", "y"] * 20).to_csv(tmp_path / "t.csv")
    script = """if True:
        import sys
        from discrim.cli import main
        assert "numpy" not in sys.modules
        assert main("fit t.csv --group g --rule quadratic --model m".split()) == 0
        assert main("score m t.csv --typicality".split()) == 0
        assert "sklearn" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
