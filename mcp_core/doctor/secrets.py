"""Keeps credentials out of a report, though a server may quote them and an excerpt may cut them short."""

import base64
import contextlib
import json
import re
from collections.abc import Mapping
from urllib.parse import unquote

from ..bindings.urls import Url

_RUN = 8
"""Any run of this many characters of a secret is hidden. A shorter secret is hidden where it is a word."""
_SCHEME = re.compile(r"^(?:Bearer|Basic|DPoP|Token) +", re.IGNORECASE)
_KEY_IN_PATH = re.compile(r"/(?=[^/]*\d)([\w%=+~-]{20,})(?=/|$)")
"""Some hosted servers give each user a URL with a key in it."""
_HIDDEN = "[hidden]"


class Secrets:
    """The credentials that an examination has used, in every spelling in which they may be quoted."""

    def __init__(self) -> None:
        self._runs: set[str] = set()
        self._words: set[str] = set()

    def add(self, secret: str) -> None:
        for form in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1]):
            if len(form) >= _RUN:
                self._runs.update(form[start : start + _RUN] for start in range(len(form) - _RUN + 1))
            elif form:
                self._words.add(form)

    def add_request(self, url: Url, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if name != "user-agent":
                self.add(bare := _SCHEME.sub("", value))
                for part in re.findall(r"=([^ ;,=]+)", bare):
                    self.add(part)
                if value.lower().startswith("basic "):
                    with contextlib.suppress(ValueError):
                        self.add(base64.b64decode(bare).decode().partition(":")[2])
        for value in re.findall(rf"=([^&]{{{_RUN},}})", url.query) + _KEY_IN_PATH.findall(url.path):
            self.add(value)
            self.add(unquote(value))

    def hide(self, text: str) -> str:
        hidden = [False] * len(text)
        for start in range(len(text) - _RUN + 1) if self._runs else ():
            if text[start : start + _RUN] in self._runs:
                hidden[start : start + _RUN] = [True] * _RUN
        for word in self._words:
            for found in re.finditer(rf"(?<![\w.-]){re.escape(word)}(?![\w-]|\.\w)", text):
                hidden[found.start() : found.end()] = [True] * len(word)
        return "".join(
            character if not hidden[at] else "" if at and hidden[at - 1] else _HIDDEN
            for at, character in enumerate(text)
        )
