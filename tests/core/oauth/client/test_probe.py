"""Logging in comes before any doubt about the era, and happens once."""

from mcp_core import HttpError

from .stage import Host, challenge


def test_a_server_that_challenges_only_the_probe_gets_the_handshake_with_the_token(stage):
    host = Host(stage, None)
    host.script = lambda request, message: message.get("method") == "server/discover" and challenge(401)
    call = host.call("open")
    assert call.status == "completed"
    assert stage.issuer.grants == ["authorization_code"]
    assert host.sent("initialize") == [host.sent("server/discover")[-1]] != [None]


def test_a_server_that_refuses_the_new_token_too_does_not_send_the_user_to_log_in_again(stage):
    def refuse(request, message):
        stage.issuer.refresh.clear()
        return challenge(401)

    host = Host(stage, None)
    host.script = refuse
    assert isinstance(host.call("open").outcome, HttpError)
    assert stage.issuer.grants.count("authorization_code") == 1
