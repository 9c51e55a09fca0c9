"""What a user's login leaves behind must open in every later release. Samples are only ever added to."""

import json

import pytest

from mcp_adapters import FileCredentials
from mcp_core import Misuse
from mcp_core.oauth.client import PendingLogin, log_in
from mcp_core.oauth.client.records import to_record
from mcp_core.oauth.client.renewal import resume
from mcp_core.oauth.client.storage_keys import read_home

from .stage import site

CREDENTIALS = """{
  "version": 1,
  "records": {
    "server user https://mcp.example/mcp": {
      "version": 1,
      "issuer": "https://as.example", "resource": "https://mcp.example/mcp", "client_id": null,
      "pinned": false, "allow_private": false
    },
    "grant user https://as.example https://mcp.example/mcp": {
      "version": 1,
      "terms": {
        "issuer": "https://as.example", "resource": "https://mcp.example/mcp", "scopes": ["read"],
        "dpop": false,
        "client": {
          "id": "client-1", "secret": null, "method": "none",
          "redirect_uri": "http://127.0.0.1:5000/callback", "expires_at": null
        }
      },
      "identity": "first", "access_token": "kept", "refresh_token": "refresh-1", "dpop_key": null,
      "bound": false, "issued_at": 1800000000, "expires_at": 1800003600
    }
  }
}"""
PENDING_LOGIN = """{
  "version": 1,
  "url": "https://as.example/oauth/authorize?state=s", "state": "s", "server": "https://mcp.example/mcp",
  "terms": {
    "issuer": "https://as.example", "resource": "https://mcp.example/mcp", "scopes": [], "dpop": false,
    "client": {"id": "client-1", "secret": null, "method": "none", "redirect_uri": null, "expires_at": null}
  },
  "redirect_uri": "https://app.example/back", "verifier": "v",
  "token_endpoint": "https://as.example/oauth/token", "names_issuer": true, "expires_at": 1800000300
}"""
TERMS_2 = """{
  "issuer": "https://as.example", "resource": "https://mcp.example/mcp", "scopes": [], "dpop": false,
  "client": {"id": "client-1", "secret": null, "method": "none", "redirect_uri": null, "expires_at": null,
             "scopes": ["read"]},
  "assume_pkce": true, "send_resource": false, "authorize_params": {"access_type": "offline", "prompt": null}
}"""
PENDING_LOGIN_2 = json.dumps(json.loads(PENDING_LOGIN) | {"version": 2, "terms": json.loads(TERMS_2)})
GRANT_KEY = "grant user https://as.example https://mcp.example/mcp"
GRANT_2 = json.dumps(
    json.loads(CREDENTIALS)["records"][GRANT_KEY] | {"version": 2, "terms": json.loads(TERMS_2)}
)
HOME = {"client app": '{"version": 1, "issuer": "https://other.example"}'}
RECORDS = json.loads(CREDENTIALS)["records"]


def fields(record):
    return {name: fields(value) for name, value in record.items()} if type(record) is dict else None


def test_credentials_of_format_1_give_their_token_with_no_request(stage, tmp_path):
    (path := tmp_path / "tokens.json").write_text(CREDENTIALS)
    stage.store = {key: json.dumps(FileCredentials(path).load(key)) for key in RECORDS}
    assert (stage.run(resume(site())).grant.access_token, stage.requests) == ("kept", [])


def test_a_login_writes_format_1(stage, tmp_path):
    stage.run(log_in(site()))
    for key, record in stage.store.items():
        FileCredentials(tmp_path / "tokens.json").save(key, json.loads(record))
    written = json.loads((tmp_path / "tokens.json").read_text())
    assert (written["version"], fields(written)) == (1, fields(json.loads(CREDENTIALS)))


def test_a_secrets_issuer_of_format_1_is_found(stage):
    stage.store = {**HOME}
    assert stage.run(read_home(site(client_id="app", client_secret="s"), None)) == "https://other.example"


def test_a_pending_login_of_format_1_is_read_and_written():
    assert json.loads(PendingLogin.from_json(PENDING_LOGIN).to_json()) == json.loads(PENDING_LOGIN)


def test_format_2_has_the_options_of_a_login(stage):
    assert json.loads(PendingLogin.from_json(PENDING_LOGIN_2).to_json()) == json.loads(PENDING_LOGIN_2)
    stage.store = {key: json.dumps(record) for key, record in RECORDS.items()} | {GRANT_KEY: GRANT_2}
    grant = stage.run(resume(site())).grant
    assert (grant.terms.send_resource, to_record(grant)) == (False, json.loads(GRANT_2))


def test_a_newer_pending_login_is_refused():
    with pytest.raises(Misuse, match="format 3, and we read 2"):
        PendingLogin.from_json('{"version": 3}')
