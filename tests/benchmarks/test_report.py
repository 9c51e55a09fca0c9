"""The verdicts of the benchmarks, on figures that are made up."""

import pytest

from benchmarks.report import summary
from benchmarks.rounds import RATE, Result, Target, Work

FIGURES = {"ours": [30, 10, 999], "small": [5], "large": [20]}


@pytest.mark.parametrize(
    ("unit", "target", "expected"),
    [
        (RATE, Target("ours", ["small", "large"], at_least=1.5), ["1.5 x", "at least 1.5", "yes"]),
        (RATE, Target("ours", ["small", "large"], at_least=2), ["1.5 x", "at least 2", "**no**"]),
        ("ms", Target("ours", ["small", "large"], at_most=4), ["6 x", "at most 4", "**no**"]),
        ("KiB", Target("ours", at_most=40), ["30 KiB", "at most 40", "yes"]),
        (RATE, Target("ours", ["small", "absent"], at_least=2), ["", "", "unknown"]),
    ],
)
def test_a_median_is_judged_against_the_best_peer(unit, target, expected):
    samples = {name: [{unit: figure} for figure in figures] for name, figures in FIGURES.items()}
    row = summary([Result(Work("work", unit, {}, (), [target]), samples)]).splitlines()[-1]
    assert [cell.strip() for cell in row.split("|")[-5:-2]] == expected


def test_the_older_revision_shares_a_row_and_its_miss_shows():
    def result(revision, figure, bound):
        work = Work(f"echo, {revision}", RATE, {}, (), [Target("ours", ["peer"], at_least=bound)])
        return Result(work, {"ours": [{RATE: figure}], "peer": [{RATE: 10}]})

    new, old = result("2026-07-28", 40, 3.5), result("2025-11-25", 20, 3)
    (row,) = summary([new, old]).splitlines()[2:]
    cells = [cell.strip() for cell in row.split("|")]
    assert [cells[1], *cells[4:8]] == ["echo", "4 x", "at least 3.5", "yes", "2 x, **not at least 3**"]
    assert "echo, 2025-11-25" in summary([old])
