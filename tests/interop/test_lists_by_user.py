"""The official clients see a list change for one user and not for another, on one server and across two."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests import peers
from tests.adapters.stores.programs import replica

from .host import HANDSHAKE, STATELESS

TOOLS, PROMPTS = (f"notifications/{topic}/list_changed" for topic in ("tools", "prompts"))


@pytest.mark.parametrize("backends", [["trio"], ["threads", "asyncio"]], ids="+".join)
@pytest.mark.parametrize("revision", [HANDSHAKE, STATELESS])
@pytest.mark.parametrize("program", ["sdk_v2_two_users.py", "ts_two_users.cjs"])
def test_only_the_user_whose_list_changed_is_told(tmp_path, program, revision, backends):
    command, tokens = peers.script(program, revision), tmp_path / "tokens"
    tokens.write_text("".join(f"{user}-0123456789abcdef {user}\n" for user in ("ann", "bob")))
    tokens.chmod(0o600)
    serve = ["serve", Path(__file__).with_name("by_user.py"), "--token-file", tokens]
    serve += ["--store", f"sqlite:///{tmp_path / 'store'}"] if len(backends) > 1 else []
    env = {**os.environ, "GRANTS": str(tmp_path)}
    with contextlib.ExitStack() as stack:
        urls = [
            stack.enter_context(replica(tmp_path / f"{each}.log", *serve, "--backend", each, env=env)).url
            for each in backends
        ]
        done = subprocess.run([*command, urls[0], urls[-1]], capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["heard"] == {"ann": [TOOLS, PROMPTS], "bob": [PROMPTS]}
    assert seen["tools"] == {"ann": ["announce", "grant", "secret"], "bob": ["announce", "grant"]}
