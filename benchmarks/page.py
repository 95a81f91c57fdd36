"""The results as docs/speed.md and its chart. The prose is in speed.md.jinja."""

from pathlib import Path

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure

import machine

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def times(ratio):
    return f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}" if ratio >= 1 else f"{ratio:.2f}"


def ratio(result):
    return min(result["peers"].values()) / result["ours"]


def table(results):
    floors = any(result["floor"] for result in results)
    headings = ["job", "discrim", "peers (ratio)", "target"] + ["of the limit"] * floors
    lines = [headings, ["---"] * len(headings)]
    for x in results:
        peers = (
            f"{name} {milliseconds(t)} (**{times(t / x['ours'])}**)"
            for name, t in x["peers"].items()
        )
        goal = (
            ""
            if x["target"] is None
            else times(x["target"]) + ", missed" * (ratio(x) < x["target"])
        )
        share = [f"{x['floor'] / x['ours']:.0%}" if x["floor"] else ""] * floors
        lines.append([x["job"], milliseconds(x["ours"]), ", ".join(peers), goal, *share])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def chart(results):
    """The jobs that have a target against another program."""
    shown = [x for x in results if x["target"] and not any(p.startswith("our") for p in x["peers"])]
    figure = Figure((8.5, 0.19 * len(shown) + 0.9), layout="constrained")
    ax, places = figure.add_subplot(), range(len(shown))
    colours = ["#0072b2" if ratio(x) >= x["target"] else "#d55e00" for x in shown]
    bars = ax.barh(places, [ratio(x) - 1 for x in shown], 0.7, left=1, color=colours)
    ax.bar_label(bars, [times(ratio(x)) for x in shown], padding=3, fontsize=7)
    ax.plot([x["target"] for x in shown], places, "|", color="black", markersize=9)
    ax.set_yticks(places, [x["job"].replace("`", "") for x in shown], fontsize=7.5)
    ax.set(xscale="log", xlim=(0.25, None), ylim=(len(shown) - 0.4, -0.6))
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.set_xlabel(
        "times faster than the fastest peer (a tick is the target; orange is a miss)", fontsize=8
    )
    ax.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


def write(results):
    """`results` go by their tests' ids."""

    def of(module):
        return table([x for test, x in results.items() if f"test_{module}.py" in test])

    template = jinja2.Template(
        (HERE / "speed.md.jinja").read_text(encoding="utf-8"), keep_trailing_newline=True
    )
    page = template.render(
        table=of,
        hardware=machine.description(),
        limits=machine.limits(),
    )
    (DOCS / "speed.md").write_text(page, encoding="utf-8")
    chart(list(results.values()))
