"""Rows sharded over several devices. JAX fixes their number at start-up, hence a new process."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import discrim
from textbook import close, posterior, random_table


def test_sharded_rows_are_never_gathered():
    subprocess.run(
        [sys.executable, "-m", "rows.test_sharding"],
        cwd=Path(__file__).parents[1],
        check=True,
        timeout=600,
    )


def largest_transfer(compiled):
    """The most numbers that any one collective moves."""
    pattern = r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute)(?:-start)?\("
    shapes = re.findall(r"\[([\d,]*)\]", " ".join(re.findall(pattern, compiled.as_text())))
    return max((np.prod([int(x) for x in shape.split(",") if x]) for shape in shapes), default=0)


def check(axis_type, n, p, quadratic):
    X, y = random_table(0, n, p)
    rows = NamedSharding(jax.make_mesh((4,), ("rows",), (axis_type,)), PartitionSpec("rows"))
    Xs, ys = jax.device_put((X, y), rows)
    make = discrim.quadratic_rule if quadratic else discrim.linear_rule

    def run(X, y):
        rule = make(discrim.scatter(X, y, 3, pooled=not quadratic))
        return rule.posterior(X), rule.classify(X)

    compiled = jax.jit(run).lower(Xs, ys).compile()
    assert 0 < largest_transfer(compiled) <= 4 * 3 * p * p < n / 4  # a scatter from each device
    found, labels = compiled(Xs, ys)
    assert found.sharding.is_equivalent_to(rows, 2)
    assert labels.sharding.is_equivalent_to(rows, 1)
    close(found, posterior(X, y, quadratic=quadratic))
    if not quadratic:
        close(discrim.LDA().fit(Xs, ys).predict_proba(Xs), found)


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    jax.config.update("jax_enable_x64", True)
    for kind in AxisType.Auto, AxisType.Explicit:
        check(kind, 2000, 4, quadratic=False)
        check(kind, 300_004, 30, quadratic=True)
