"""Ranks tools for a query, by BM25F over their names, descriptions and parameters.

The weight of a term in a tool depends on that tool alone: a field's length is compared with a fixed usual
one, where BM25 takes the average of all. So a change touches only the tools that changed. The one figure that
depends on other tools, how rare a term is, is counted at each search among those that the caller may see.
"""

import heapq
import itertools
import math
import operator
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from ..extensions.apps import for_model
from ..protocol.lists import TOOLS
from ..server.entry import Entry
from ..server.registry import Registry
from ..wire.codec import Object, member
from .naming import SEPARATOR
from .search_terms import STOP_WORDS, Terms, words_of

_SATURATION = 2.0
"""BM25's k1: the higher it is, the more a repeated term counts."""
_LENGTH_EFFECT = 0.5
"""BM25's b: how far a long field weakens each of its terms."""
_WHOLE_NAME = 100.0
"""A query that is a tool's very name puts that tool first."""
_LONGEST_FIELD = 4000
"""The characters of a field that are indexed, so that one huge tool costs no more than a large one."""
_SUBSCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")


class _Field(NamedTuple):
    """What a term in one part of a tool counts for, and the number of terms that is usual there."""

    weight: float
    usual_length: int


_NAME, _DESCRIPTION, _PARAMETERS = _Field(2.0, 8), _Field(1.0, 40), _Field(0.4, 40)


class Matches(NamedTuple):
    """The best tools, in order, and how many matched in all."""

    best: list[Entry]
    total: int


class ToolIndex:
    """An index of a registry's tools. It catches up when it is searched, reading only what has changed."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._version = 0
        self._terms = Terms()
        self._indexed: dict[Entry, tuple[str, ...]] = {}
        self._weights: dict[str, dict[Entry, float]] = {}

    def search(self, query: str, limit: int, visible: Iterable[Entry] | None = None) -> Matches:
        """A query with no words matches every tool. Tools of equal rank are in the order of their names.

        `visible` is all that the caller may see, and the answer is that of a registry with nothing else in
        it. It may hold tools that are not in ours, such as those of an isolated backend.
        """
        self._catch_up()
        seen = None if visible is None else _for_model(visible)
        tools: Collection[Entry] = self._indexed if seen is None else seen
        if not (words := words_of(query)):
            return Matches(heapq.nsmallest(limit, tools, key=operator.attrgetter("key")), len(tools))
        telling = [word for word in words if word.casefold() not in STOP_WORDS] or words
        terms = dict.fromkeys([*self._terms.of(telling), _whole(query)])
        found = [self._weights.get(term, {}) for term in terms]
        if seen is not None:
            own = {entry: self._weigh(entry) for entry in seen.difference(self._indexed)}
            found = [
                {entry: weight for entry, weight in weights.items() if entry in seen}
                | {entry: weights[term] for entry, weights in own.items() if term in weights}
                for term, weights in zip(terms, found, strict=True)
            ]
        scores: dict[Entry, float] = {}
        so_far = scores.get
        for weights in found:
            rarity = math.log(1 + (len(tools) - len(weights) + 0.5) / (len(weights) + 0.5))
            for entry, weight in weights.items():
                scores[entry] = so_far(entry, 0.0) + rarity * weight
        least = min(heapq.nlargest(limit, scores.values()), default=0.0)
        best = sorted((-score, entry.key, entry) for entry, score in scores.items() if score >= least)
        return Matches([entry for _, _, entry in best[:limit]], len(scores))

    def _catch_up(self) -> None:
        version = self._registry.marks[TOOLS.topic].version
        if version == self._version:
            return
        self._version = version
        current = _for_model(self._registry.entries[TOOLS].values())
        for entry in self._indexed.keys() - current:
            for term in self._indexed.pop(entry):
                del self._weights[term][entry]
                if not self._weights[term]:
                    del self._weights[term]
        for entry in current.difference(self._indexed):
            weights = self._weigh(entry)
            self._indexed[entry] = tuple(weights)
            for term, weight in weights.items():
                self._weights.setdefault(term, {})[entry] = weight

    def _weigh(self, entry: Entry) -> dict[str, float]:
        item = entry.item
        counts: dict[str, float] = {}
        for field, texts in (
            (_NAME, [entry.key, item.get("title") or member(item, "annotations", "title")]),
            (_DESCRIPTION, [item.get("description")]),
            (_PARAMETERS, _parameters(item["inputSchema"])),
        ):
            text = " ".join(each for each in texts if type(each) is str)
            terms = self._terms.of(words_of(text[:_LONGEST_FIELD]))
            each = field.weight / (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(terms) / field.usual_length)
            for term, times in Counter(terms).items():
                counts[term] = counts.get(term, 0.0) + times * each
        names = dict.fromkeys(map(_whole, (entry.key, entry.key.partition(SEPARATOR)[2])), _WHOLE_NAME)
        return {term: count / (count + _SATURATION) for term, count in counts.items()} | names


def _for_model(tools: Iterable[Entry]) -> set[Entry]:
    return {entry for entry in tools if for_model(entry.item)}


def _whole(name: str) -> str:
    """The term for a whole name. No word starts like it."""
    return "=" + name.strip().casefold()


def _parameters(schema: Object) -> Iterator[Any]:
    """The names, descriptions and choices in a schema, outermost first."""
    schemas: list[Any] = [schema]
    for each in itertools.islice(schemas, _LONGEST_FIELD):
        if type(each) is list:
            schemas += each
        elif type(each) is dict:
            yield each.get("description")
            if type(each.get("enum")) is list:
                yield from each["enum"][:_LONGEST_FIELD]
            for key in ("properties", "$defs", "definitions"):
                if type(each.get(key)) is dict:
                    yield from each[key]
                    schemas += each[key].values()
            schemas += [each[key] for key in _SUBSCHEMAS if key in each]
