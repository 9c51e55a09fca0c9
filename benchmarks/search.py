"""The facade's search: how often it finds the right tool, and what it costs beside a scan of every tool.

The tools and queries are a sample of ToolE, made and labelled by the authors of MetaTool
(github.com/HowieHwong/MetaTool, MIT). The ranking was tuned on the first half of the queries, so only the
second half is used here.
"""

import contextlib
import functools
import json
import os
import re
import sys
import time
from pathlib import Path

from mcp_core import Entry
from mcp_core.gateway.search_index import ToolIndex
from mcp_core.gateway.search_terms import STOP_WORDS
from mcp_core.protocol.lists import TOOLS
from mcp_core.server.registry import Registry

from .rounds import Target, Work

DATA = Path(os.environ.get("TOOLE_JSON", Path(__file__).parents[2] / "shared" / "tool-search" / "toole.json"))
_FIVE, _FIRST, _TIME = "% in the first five", "% first", "ms"


def _scan(registry):
    """The baseline: look for each word in every name and description."""

    def search(query, limit):
        words, scored = set(re.findall(r"[^\W_]+", query.casefold())), []
        for name, entry in registry.entries[TOOLS].items():
            text = f"{entry.item.get('title') or ''} {entry.item.get('description') or ''}".casefold()
            if score := sum(3 * (word in name.casefold()) + (word in text) for word in words):
                scored.append((-score, name, entry))
        scored.sort(key=lambda match: match[:2])
        return [entry for _, _, entry in scored[:limit]]

    return search


def _index(registry):
    index = ToolIndex(registry)
    return lambda query, limit: index.search(query, limit).best


def _registry(tools, count):
    """As many backends as it takes, each with the same tools. An entry's target is its name in the data."""
    registry = Registry()
    for number in range(count):
        backend, at = divmod(number, len(tools))
        name = f"s{backend}__" + re.sub(r"[^\w-]", "_", tools[at]["name"])
        registry.put(Entry("tools", tools[at] | {"name": name}, tools[at]["name"], checked=False))
    return registry


@contextlib.contextmanager
def _found(make, tools, queries):
    search = make(_registry(tools, len(tools)))
    hits = [[entry.target in right for entry in search(query, 5)] for query, right in queries]
    places = {_FIVE: 5, _FIRST: 1}
    shares = {unit: 100 * sum(any(each[:n]) for each in hits) / len(hits) for unit, n in places.items()}
    yield lambda seconds: shares


@contextlib.contextmanager
def _timed(make, tools, queries):
    search = make(_registry(tools, 10_000))
    search("The first search builds the index", 20)

    def measure(seconds):
        start = time.process_time()
        for query in queries:
            search(query, 20)
        return (time.process_time() - start) / len(queries) * 1e3

    yield measure


def _keywords(query):
    return " ".join([word for word in re.findall(r"\w+", query) if word.lower() not in STOP_WORDS][-3:])


def works():
    if not DATA.exists():
        print("The search rows are left out: set TOOLE_JSON to a sample of ToolE.", file=sys.stderr)
        return []
    data = json.loads(DATA.read_bytes())
    queries = data["queries"][len(data["queries"]) // 2 :]
    sentences = [query for query, _ in queries[:40]]

    def work(title, unit, job, asked, target):
        makers = {"index": _index, "scan": _scan}
        contenders = {
            name: functools.partial(job, make, data["tools"], asked) for name, make in makers.items()
        }
        return Work(f"search, {title}", unit, contenders, ["scan"], [target], long=True)

    tenth = Target("index", ["scan"], at_most=0.1)
    return [
        work("the right tool", _FIVE, _found, queries, Target("index", at_least=60)),
        work("10,000 tools, a sentence", _TIME, _timed, sentences, tenth),
        work("10,000 tools, three words", _TIME, _timed, list(map(_keywords, sentences)), tenth),
    ]
