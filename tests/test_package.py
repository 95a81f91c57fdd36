"""The package as users get it: imports, the built wheel, the command and the docs' examples."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import discrim

ROOT = Path(__file__).parent.parent


def modules_after(code):
    script = f"import sys, discrim; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_import_is_light():
    assert not modules_after("pass") & {"sklearn", "numba", "matplotlib", "jax", "cupy", "torch"}


def test_small_data_never_loads_numba():
    code = "w = discrim.load_bordeaux(); discrim.LDA().fit(w.X, w.y).predict(w.X)"
    assert not modules_after(code) & {"numba", "jax", "torch"}


def test_every_public_name_loads_and_is_documented():
    for name in discrim.__all__:
        assert getattr(discrim, name).__doc__, name
    listed = re.findall(r"^::: discrim\.(\w+)", (ROOT / "docs/reference.md").read_text(), re.M)
    assert sorted(listed) == discrim.__all__


def test_demo_runs_from_the_built_wheel(tmp_path):
    def run(*command, **options):
        return subprocess.check_output(command, text=True, cwd=tmp_path, **options)

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", "site", wheel)
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = "import discrim, discrim_kernels as k; print(discrim.__file__, k.__file__)"
    assert run(sys.executable, "-c", where, env=installed).count(str(tmp_path)) == 2
    output = run(tmp_path / "site/bin/discrim", "demo", "--rows", "100000", env=installed)
    assert "3.27886     0.13857" in output
    assert "1958 scores (-2.02768, 0.56940): poor" in output
    assert output.count("rows per second") == 3
    assert "Territorial map" in (tmp_path / "bordeaux.html").read_text(encoding="utf-8")


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_in_the_docs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    if any("import torch" in example for example in examples(page)):
        pytest.importorskip("torch")
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})


@pytest.mark.parametrize("page", ["files.md", "credit.md", "explaining.md", "clustering.md"])
def test_commands_in_the_docs(page, tmp_path, monkeypatch, capfd):
    from discrim.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, names = (ROOT / "docs" / page).read_text(encoding="utf-8"), {}
    exec(examples(ROOT / "docs" / page)[0], names)
    if "shops" in names:
        names["shops"].to_csv("shops.csv", index_label="shop")
    commands = re.findall(r"^discrim (.*)", text.replace("\\\n", ""), re.M)
    assert commands
    for command in commands:
        assert main(command.split()) == 0, capfd.readouterr().err
