"""Plots, and the report as a browser shows it."""

import base64
import html
import os
import re
import shutil
import subprocess
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

from discrim import LDA, DiscrimError, analyze
from textbook import close, random_table

NAMES = ["<script>alert(1)</script>", "$a_{ & $b", "доход", "年龄", "_x\x07"]


def simulated(n, p, k, **options):
    X, y = random_table(0, n, p, k)
    return analyze(dict(enumerate(X.T)) | {"g": y}, "g", **options), X, y


@pytest.fixture(scope="module")
def awkward():
    X, y = random_table(0, 200, 5, 5)
    return analyze(
        dict(zip(NAMES, X.T, strict=True)) | {"<i>": np.array(NAMES)[y]}, "<i>", stepwise=True
    )


@pytest.fixture(scope="module")
def awkward_page(awkward):
    return awkward.to_html()


def plot_texts(page):
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', page)
    trees = [ElementTree.fromstring(base64.b64decode(image)) for image in images]
    return [{node.text for node in tree.iter("{http://www.w3.org/2000/svg}text")} for tree in trees]


def test_names_stay_text(awkward, awkward_page):
    page = awkward_page
    assert "<script" not in page
    assert "<i>" not in page
    assert "\x07" not in page + str(awkward)
    assert all(html.escape(name) in page for name in NAMES[:4])
    for texts in plot_texts(page)[:2]:
        assert {"<script>alert…)</script>", "$a_{ & $b", "доход", "年龄", "_x "} <= texts


def test_report_in_a_browser(awkward, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    awkward.to_html(tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(
        """<iframe src="report.html" width="1200" onload="
          const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
          document.title = [
            all('img').filter(image => image.naturalWidth > 0).length,
            all('nav a').filter(link => !page.getElementById(link.hash.slice(1))).length,
            all('script, i').length,
            page.documentElement.scrollWidth <= 1200,
            page.querySelector('h1').innerText,
          ].join('|')"></iframe>"""
    )
    quiet = "background-networking", "component-update", "sync", "gpu", "quic"
    flags = [f"--disable-{name}" for name in quiet] + ["--headless", "--no-first-run", "--dump-dom"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags, (tmp_path / "probe.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>10|0|0|true|Discriminant analysis of &lt;i&gt;</title>" in page


@pytest.mark.parametrize(
    ("n", "p", "k", "options", "plots"),
    [
        (60, 1, 2, {}, 10),
        (60, 1, 3, {"rule": "quadratic"}, 8),
        (900, 60, 11, {}, 9),
        (300, 3, 25, {}, 9),
        (30, 50, 3, {"shrinkage": "auto"}, 9),
    ],
)
def test_every_plot_is_drawn(n, p, k, options, plots):
    page = simulated(n, p, k, **options)[0].to_html()
    assert len(plot_texts(page)) == plots
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert not re.search(r">-?(nan|inf|None)<", page)


def test_plane_on_given_axes_shows_every_case():
    X, y = random_table(0)
    study = analyze(dict(enumerate(X.T)) | {"g": [None, *y[1:].tolist()]}, "g")
    ax = Figure().add_subplot()
    assert study.plot("plane", ax) is ax
    scores = LDA().fit(X[1:], y[1:]).transform(X)
    close(ax.lines[0].get_xydata(), scores[1:][y[1:] == 0])
    close(next(line for line in ax.lines if line.get_marker() == "x").get_xydata(), scores[:1])
    with pytest.raises(DiscrimError, match="no plot 'lift'"):
        study.plot("lift", ax)


def test_territories_are_those_of_the_rule():
    study, X, _ = simulated(300, 4, 3, costs=[[0, 1, 9], [1, 0, 1], [1, 1, 0]])
    (image,) = study.plot("territories", Figure().add_subplot()).images
    left, right, bottom, top = image.get_extent()
    places = (study.model.transform(X) - [left, bottom]) / [right - left, top - bottom]
    shown = ((places >= 0) & (places <= 1)).all(axis=1)
    columns, rows = (places[shown] * 599).round().astype(int).T
    assert np.mean(image.get_array()[rows, columns] == study.model.predict(X[shown])) > 0.98


def test_borders_lie_between_territories_and_surround_each():
    ax = simulated(300, 2, 5, rule="quadratic")[0].plot("territories", Figure().add_subplot())
    codes, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    points = ax.lines[0].get_xydata()
    places = (points[~np.isnan(points[:, 0])] - [left, bottom]) / [right - left, top - bottom]
    found = {tuple(place) for place in (places * 599 * 2).round()}  # in half pixels
    across = {(2 * j + 1, 2 * i) for i, j in np.argwhere(codes[:, 1:] != codes[:, :-1])}
    up = {(2 * j, 2 * i + 1) for i, j in np.argwhere(codes[1:] != codes[:-1])}
    assert found == across | up


def test_territories_of_many_groups_take_little_memory():
    rng, y = np.random.default_rng(0), np.arange(600) % 100
    X = rng.normal(size=(600, 2)) + rng.normal(size=(100, 2))[y] * 9
    study = analyze(dict(enumerate(X.T)) | {"g": y}, "g")
    study.plot("territories", Figure().add_subplot())  # loads the kernels
    tracemalloc.start()
    try:
        study.plot("territories", Figure().add_subplot())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6  # the grid is 6 MB; a copy for each group would be 600 MB


def test_large_study_states_its_sample_and_stays_small():
    page = simulated(100_000, 50, 5)[0].to_html()
    assert re.search(r"random sample of [45],\d{3} of the 100,000 cases", page)
    assert "the first 300 of 100,000 rows" in page
    assert len(page.encode()) < 3e6


def test_notebook_view_is_the_report_in_a_frame(awkward, awkward_page):
    (inner,) = re.findall(
        r'^<iframe sandbox [^>]* srcdoc="([^"]*)"></iframe>$', awkward._repr_html_()
    )
    assert html.unescape(inner).replace("about:srcdoc", "") == awkward_page


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
@pytest.mark.parametrize(
    ("x", "reason"),
    [([1, 1, 1, 1, 1, 1], "every column is constant"), ([1, 1, 2, 2, 6, 6], "means are equal")],
)
def test_report_stands_when_there_is_nothing_to_find(x, reason):
    assert reason in analyze({"x": x, "g": [0, 1] * 3}, "g").to_html()
