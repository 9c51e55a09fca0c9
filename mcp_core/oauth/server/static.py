"""Tokens that the operator hands out."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...errors import Misuse
from ...principal import Principal
from ..issuers import TOKEN
from .verifier import Check, UnknownToken, Verifier

if TYPE_CHECKING:
    from .flow_runner import Flow, FlowRunner

_SHORTEST = 16


class StaticTokens(Verifier):
    """Each token stands for a `Principal`, or for the name of one. Only the tokens' hashes are kept."""

    def __init__(self, tokens: Mapping[str, Principal | str]) -> None:
        if not isinstance(tokens, Mapping) or not tokens:
            raise Misuse("static tokens are a mapping from each token to its owner, with one at least")
        self._owners: list[tuple[bytes, Principal]] = []
        for number, (token, owner) in enumerate(tokens.items(), 1):
            if not isinstance(token, str) or len(token) < _SHORTEST or not TOKEN.fullmatch(token):
                raise Misuse(f"token {number} needs {_SHORTEST} ASCII characters or more, and no spaces")
            if not isinstance(owner, Principal | str):
                raise Misuse(f"the owner of token {number} must be a name or a Principal")
            self._owners.append((digest(token), Principal(owner) if isinstance(owner, str) else owner))

    def start(self, runner: FlowRunner) -> Check:
        return self._check

    def _check(self, token: str, addresses: frozenset[str]) -> Flow[Principal]:
        yield from ()
        given = digest(token)
        # Every hash is compared in full, so the time tells nothing of any token.
        owners = [owner for known, owner in self._owners if hmac.compare_digest(known, given)]
        if not owners:
            raise UnknownToken
        return owners[0]


def digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
