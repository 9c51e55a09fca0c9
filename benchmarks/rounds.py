"""Interleaved rounds, and the medians of their ratios.

A shared machine speeds up and slows down, so contenders take turns, and a ratio is taken within each round.
"""

import contextlib
import dataclasses
import operator
import statistics
from collections.abc import Callable, Mapping, Sequence

PYTHON_SDK, TYPESCRIPT_SDK, PYPI_PROXY, NPM_PROXY = (
    "Python SDK",
    "TypeScript SDK",
    "mcp-proxy, PyPI",
    "mcp-proxy, npm",
)
RATE = "calls/s"
"""The one unit of which more is better."""
_ON_NODE = (TYPESCRIPT_SDK, NPM_PROXY)


@dataclasses.dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: float
    warm_up: float
    node_warm_up: float
    """Node is slow until its compiler has seen the work."""


@dataclasses.dataclass(frozen=True)
class Target:
    """The contender's figure, divided by the best among `against`, is `at_least` or `at_most` so much.

    With nobody to compare against, the bound is on the figure itself.
    """

    contender: str
    against: Sequence[str] = ()
    at_least: float | None = None
    at_most: float | None = None
    unit: str | None = None
    """Which of the contender's figures, if not the first."""


@dataclasses.dataclass(frozen=True)
class Work:
    """One job, and everyone who does it.

    A contender makes a context manager, which sets it up and gives `measure(seconds)`. That returns a figure
    in `unit`, or a dict of figures by unit. The first is also shown as a multiple of each baseline's.
    """

    title: str
    unit: str
    contenders: Mapping[str, Callable[[], contextlib.AbstractContextManager[Callable]]]
    baselines: Sequence[str]
    targets: Sequence[Target] = ()
    long: bool = False
    """Its turns take seconds, so it has no warm-up and at most three rounds."""


@dataclasses.dataclass(frozen=True)
class Result:
    work: Work
    samples: Mapping[str, Sequence[Mapping[str, float]]]
    """For each contender and round, the figures by unit."""

    def figures(self, name, unit=None):
        return [sample[unit or self.work.unit] for sample in self.samples[name]]

    def median(self, name, unit=None):
        return statistics.median(self.figures(name, unit))

    def ratio(self, name, other, unit=None):
        return statistics.median(map(operator.truediv, self.figures(name, unit), self.figures(other, unit)))


def compare(work, effort):
    """The order rotates, so that nobody always goes first."""
    samples = {name: [] for name in work.contenders}
    with contextlib.ExitStack() as stack:
        turns = [(name, stack.enter_context(start())) for name, start in work.contenders.items()]
        for name, measure in () if work.long else turns:
            measure(effort.node_warm_up if name in _ON_NODE else effort.warm_up)
        for _ in range(min(effort.rounds, 3) if work.long else effort.rounds):
            for name, measure in turns:
                found = measure(effort.seconds)
                samples[name].append(found if isinstance(found, dict) else {work.unit: found})
            turns.append(turns.pop(0))
    return Result(work, samples)
