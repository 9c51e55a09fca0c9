"""One thing that a server offers: its wire form, and the rules for calling it."""

import copy
import hashlib
import re
from collections.abc import Iterable
from typing import Any, Literal, Self

from ..errors import Misuse
from ..limits import DEFAULT_LIMITS, Limits
from ..principal import check_scopes
from ..protocol.arguments import Mender
from ..protocol.lists import RESOURCES, TEMPLATES, TOOLS, Kind, item_problem, kind_named
from ..protocol.routing_headers import DESCRIBED_IN, Mirrors, mirrors
from ..protocol.schemas import Schema
from ..protocol.shapes import shape_item
from ..protocol.uri_template import UriTemplate
from ..revisions import Revision
from ..wire.codec import Object, canonical, encode, is_number, member, snapshot, trimmed

TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
"""The names that a tool may have (2026-07-28, server/tools)."""
ABSOLUTE_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20\x7f]*")


class Entry:
    """A tool, prompt, resource or template. It never changes, so many hubs can share it.

    `kind` is `tools`, `prompts`, `resources` or `resourceTemplates`, or an extension's `list_kind`, and
    `item` is listed as it is given.
    `target` is the driver's, and comes back as `call.target`; so does `completer`, for a completion.
    With `task`, a tool's calls may be tasks, or if it is `required` must be; it is listed as
    `execution.taskSupport`. A call becomes one at once; with `ask_first`, only when its handler calls
    `start_task`.
    With `checked=False`, arguments and results are somebody else's to validate.
    A caller that has a principal needs all of its `scopes`. A tool's handler that runs for more than
    `timeout` seconds at a stretch is aborted, and the call fails.

    Arguments that do not fit are mended where they can be: `convert` takes the JSON in a string and leaves
    out a null, and `ignore_unknown` drops what the schema forbids. They are checked against `accepts` in
    place of the `inputSchema`, where the handler judges some of them itself.
    A list is in the order of `rank`, and then of name or URI.
    """

    __slots__ = (
        "_listed",
        "accepts",
        "ask_first",
        "checked",
        "completer",
        "digest",
        "input",
        "item",
        "key",
        "kind",
        "mender",
        "mirrors",
        "output",
        "place",
        "rank",
        "scopes",
        "target",
        "task_support",
        "template",
        "timeout",
    )

    def __init__(
        self,
        kind: str | Kind,
        item: Object,
        target: Any = None,
        *,
        completer: Any = None,
        task: bool | Literal["optional", "required"] = False,
        ask_first: bool = False,
        checked: bool = True,
        scopes: str | Iterable[str] = (),
        convert: bool = False,
        ignore_unknown: bool = False,
        accepts: Object | None = None,
        rank: int | None = None,
        timeout: float | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        self.kind = kind if isinstance(kind, Kind) else kind_named(kind)
        if task:
            if self.kind is not TOOLS or task not in (True, "optional", "required"):
                raise Misuse('task is True, "optional" or "required", and only a tool can have it')
            execution = {**(item.get("execution") or {}), "taskSupport": "optional" if task is True else task}
            item = {**item, "execution": execution}
        self.item: Object = snapshot(item, limits)
        if problem := item_problem(self.kind, self.item):
            raise Misuse(problem)
        self.key: str = self.item[self.kind.key]
        self.target = target
        self.completer = completer
        self.ask_first = ask_first
        self.scopes = check_scopes(scopes)
        if timeout is not None and not (self.kind is TOOLS and is_number(timeout) and timeout > 0):
            raise Misuse(f"only a tool has a timeout, in seconds above zero; this is {timeout!r}")
        self.timeout, self.checked = timeout, checked
        self._identify(rank)
        support = member(self.item, "execution", "taskSupport")
        self.task_support: str | None = support if support in ("optional", "required") else None
        self.input: Schema | None = None
        self.output: Schema | None = None
        self.accepts: Object | None = snapshot(accepts, limits) if accepts else None
        self.mender: Mender | None = None
        if self.kind is TOOLS and (convert or ignore_unknown):
            schema = self.accepts or self.item["inputSchema"]
            self.mender = Mender(schema, convert=convert, ignore_unknown=ignore_unknown, limits=limits)
        self.mirrors: Mirrors = ()
        self.template: UriTemplate | None = None
        try:
            self._prepare(checked, limits)
        except ValueError as error:
            raise Misuse(f"{self.key!r} cannot be offered: {error}") from None

    def renamed(self, key: str, target: Any, completer: Any, rank: int | None) -> Self:
        """The same thing under another name. It shares the compiled schemas."""
        other = copy.copy(self)
        other.item, other.target, other.completer = {**self.item, self.kind.key: key}, target, completer
        other.key = key
        other._identify(rank)
        return other

    def listed(self, revision: Revision) -> tuple[Object, bytes]:
        """The item as a list of this revision has it, and its JSON. Both are made once, for all views."""
        if revision not in self._listed:
            item = shape_item(self.item, revision)
            same = (pair for pair in [*self._listed.values()] if pair[0] is item)
            self._listed[revision] = next(same, None) or (item, trimmed(encode(item)))
        return self._listed[revision]

    def _identify(self, rank: int | None) -> None:
        if self.kind is TOOLS and self.checked and not TOOL_NAME.fullmatch(self.key):
            rule = "a tool's name has 1 to 128 letters, digits, '_', '-' and '.'"
            raise Misuse(f"{self.key!r} cannot be offered: {rule}")
        self.rank = rank
        self._listed: dict[Revision, tuple[Object, bytes]] = {}
        self.place = self.key if rank is None else f"{rank:020}\0{self.key}"
        """What its list is sorted by, and a cursor names."""
        listed = canonical([self.kind.name, self.item])
        self.digest = int.from_bytes(hashlib.blake2b(listed, digest_size=16).digest())

    def _prepare(self, checked: bool, limits: Limits) -> None:
        if self.kind is TOOLS:
            self.mirrors = mirrors(self.item["inputSchema"])
            if checked:
                self.input = Schema(self.accepts or self.item["inputSchema"], limits)
                if self.item.get("outputSchema") is not None:
                    self.output = Schema(self.item["outputSchema"], limits)
        elif self.kind is TEMPLATES:
            self.template = UriTemplate(self.key)
        elif self.kind is RESOURCES and checked and not ABSOLUTE_URI.fullmatch(self.key):
            raise Misuse("a resource's URI starts with a scheme and has no spaces, as in notes://today")
        elif self.kind.name in DESCRIBED_IN.values():
            self.mirrors = mirrors(self.item.get("inputSchema"))

    def __repr__(self) -> str:
        return f"<Entry {self.kind.name} {self.key!r}>"
