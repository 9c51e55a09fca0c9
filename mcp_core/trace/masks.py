"""Replaces secrets in a trace, such as tokens and task ids, so that its reader cannot use them."""

import hashlib
import itertools
import re
from typing import Any

from ..errors import ProtocolError
from ..wire.cursors import read_cursor, write_cursor

_WORD = re.compile(r"[A-Za-z0-9]{4,}")
_TOKEN = re.compile(
    r"(?:(?<=Bearer )|(?<=DPoP ))[\w.~+/=-]{16,}|(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w-]*", re.ASCII
)
# Below these, names are the application's: its own `taskId` is not the protocol's.
_PAYLOADS = frozenset({"arguments", "structuredContent", "content", "inputSchema", "outputSchema"})
_KINDS = {"taskId": "id", "taskIds": "id", "task_id": "id", "requestState": "state"}
_SHORTEST_SECRET = 8
_UNMISTAKABLE = 16
"""A shorter id may be an ordinary word too, so it is replaced only where it stands as an id."""


class Masks:
    """Gives each secret a placeholder that stays the same throughout one trace."""

    def __init__(self) -> None:
        self._placeholders: dict[bytes, str] = {}
        self._numbers = itertools.count(1)
        self._by_word: dict[str, dict[str, str]] = {}
        """The secrets to look for in any text, under their longest word, so that one pass finds them all."""

    def placeholder(self, secret: str, kind: str) -> str:
        digest = hashlib.blake2b(secret.encode("utf-8", "surrogatepass"), digest_size=16).digest()
        name = self._placeholders.get(digest)
        if name is None:
            # A server asks its store only for ids of this form, and must do the same in a replay.
            plain = kind != "id" or (secret.isascii() and secret.isalnum() and len(secret) <= 64)
            name = self._placeholders.setdefault(digest, f"{kind}{'' if plain else '-'}{next(self._numbers)}")
        if kind == "id" and len(secret) >= _UNMISTAKABLE:
            self._look_for(secret, name)
        return name

    def conceal(self, secret: str, kind: str) -> None:
        if len(secret) >= _SHORTEST_SECRET:
            self._look_for(secret, self.placeholder(secret, kind))

    def text(self, text: str) -> str:
        if self._by_word:
            words = [word for word in {"", *_WORD.findall(text)} if word in self._by_word]
            found = [pair for word in words for pair in self._by_word[word].items()]
            for secret, name in sorted(found, key=lambda pair: (-len(pair[0]), pair[1])):
                text = text.replace(secret, name)
        if "Bearer " in text or "DPoP " in text or "eyJ" in text:
            text = _TOKEN.sub(lambda found: self.placeholder(found[0], "secret"), text)
        return text

    def apply(self, value: Any) -> Any:
        """A copy of a JSON value. Ids come first, since a text may mention one ahead of its field."""
        return self._texts(self._ids(value, ""))

    def _look_for(self, secret: str, name: str) -> None:
        # Replaced and not changed, since the machines of one trace may run on different threads.
        word = max(_WORD.findall(secret), key=len, default="")
        self._by_word[word] = {**self._by_word.get(word, {}), secret: name}

    def _ids(self, value: Any, key: str) -> Any:
        if type(value) is dict:
            return {k: v if k in _PAYLOADS else self._ids(v, k) for k, v in value.items()}
        if type(value) is list:
            return [self._ids(member, key) for member in value]
        if type(value) is str and value:
            if key in _KINDS:
                return self.placeholder(value, _KINDS[key])
            if key in ("cursor", "nextCursor"):
                return self._cursor(value)
        return value

    def _texts(self, value: Any) -> Any:
        if type(value) is dict:
            return {self.text(key): self._texts(member) for key, member in value.items()}
        if type(value) is list:
            return [self._texts(member) for member in value]
        return self.text(value) if type(value) is str else value

    def _cursor(self, cursor: str) -> str:
        """Our cursor for a list of tasks spells out a task's id."""
        try:
            return write_cursor("tasks", self.placeholder(read_cursor("tasks", cursor), "id"))
        except ProtocolError:
            return cursor
