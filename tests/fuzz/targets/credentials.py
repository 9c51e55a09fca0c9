"""The file of logins, and a login that is half done. Damage gives an `AuthError` that shows no token."""

import contextlib
import json
import re
import tempfile
from pathlib import Path

from mcp_adapters import FileCredentials
from mcp_core import CallError, Misuse
from mcp_core.oauth.client import PendingLogin, begin_login, effects, finish_login, log_in, log_out
from tests.core.oauth.client.issuer import reply
from tests.core.oauth.client.stage import Host, Stage, site
from tests.fuzz.inputs import as_json, text

BACK = "https://app.example/back"
SECRET = "a-token-that-is-secret"
WORDS = [b'"version":2', b"null", b"true", b"1e308", b"NaN", b"\\r\\n", b"\\ud800", b"client_secret_basic"]


class FromFile(Stage):
    """It reads from the file until it has written the record itself."""

    def __init__(self, path):
        super().__init__()
        self.file, self.written = FileCredentials(path), set()

    def _perform(self, effect):
        if isinstance(effect, effects.Write):
            self.written.add(effect.key)
        elif isinstance(effect, effects.Read) and effect.key not in self.written:
            return self.file.load(effect.key)
        return super()._perform(effect)

    def _answer(self, request):
        try:
            return super()._answer(request)
        except KeyError:  # The tests' issuer counts on a whole form.
            return reply(400, {"error": "invalid_request"})


def seeds():
    for lifetime, settings in ((3600, {}), (1, {}), (1, {"dpop": True})):
        stage = Stage()
        stage.now, stage.issuer.lifetime = -10, lifetime
        stage.issuer.extra = {"access_token": SECRET, "refresh_token": SECRET}
        stage.run(log_in(site(**settings)))
        yield as_json({"version": 1, "records": {key: json.loads(r) for key, r in stage.store.items()}})
    yield Stage().run(begin_login(site(), BACK)).to_json().encode()


def check(data):
    with contextlib.suppress(Misuse):
        pending = PendingLogin.from_json(text(data))
        assert PendingLogin.from_json(pending.to_json()) == pending
        with _only_clear_errors():
            address = f"{BACK}?code=c&state={pending.state}&iss={pending.terms.issuer}"
            Stage().run(finish_login(site().settings, pending, address))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "credentials.json")).write_bytes(data)
        host = Host(FromFile(path))
        outcome = host.call("read").outcome
        assert outcome is not None and SECRET not in str(outcome)
        for headers in [*(sent for _, sent in host.seen), *(each.headers for each in host.stage.requests)]:
            assert all(re.fullmatch("[ -~]*", value) for value in headers.values())
        with _only_clear_errors():
            FromFile(path).run(log_out(site()))


@contextlib.contextmanager
def _only_clear_errors():
    try:
        yield
    except CallError as error:
        assert SECRET not in str(error)
