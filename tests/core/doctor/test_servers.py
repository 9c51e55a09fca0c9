"""Each check of a server, on one that has the fault and on one that does not."""

import json

import pytest

from mcp_core.bindings.urls import Url
from mcp_core.doctor.rules import RULES
from mcp_core.doctor.secrets import Secrets

from .examining import Pipe, Web, evidence, examine, found, statuses
from .scripted_server import NEW, OLD, ScriptedServer
from .test_events import EVENT_FAULTS
from .test_skills_and_apps import FAULTS

F, W = "fault", "warning"
ON_A_PIPE = [
    ("noise", "noise", F, "Listening on stdio"),
    ("no-jsonrpc", "malformed-message", F, '{"id":'),
    ("both", "malformed-message", F, '"error":null'),
    ("no-version", "bad-greeting", F, '"serverInfo":{"name":"scripted"}'),
    ("modern,boast", "false-revision", W, f'["{NEW}","{OLD}"]'),
    ("modern,untyped", "missing-field", F, "resultType"),
    ("modern,asks", "server-request", F, "roots/list"),
    ("quoted", "quoted-id unknown-id", F, '"id":"0"'),
    ("numbered", "unknown-id", F, '"id":999'),
    ("falsy", "ignored-id", F, '"id":0'),
    ("no-schema", "malformed-item", F, '{"name":"bare"}'),
    ("null-item", "malformed-item", F, "null"),
    ("wrong-type", "malformed-item", F, '"description":7'),
    ("null-field", "malformed-item", F, '"description":null'),
    ("relative-uri", "malformed-item", F, "notes.txt"),
    ("bad-template", "malformed-item", F, "a://{open"),
    ("spaced-name", "bad-name", W, "get weather"),
    ("twin", "duplicate-item", W, '["grow"]'),
    ("bad-type", "bad-schema", F, '"type":"text"'),
    ("remote-ref", "bad-schema", F, "urn:example:elsewhere"),
    ("loop", "paging-loop", F, '"nextCursor":"again"'),
    ("endless", "paging-limit", F, "list_pages"),
    ("shuffle", "unstable-order", W, '["third","other","grow"]'),
    ("lack prompts/list", "dead-capability", F, "-32601"),
    ("lack logging/setLevel", "dead-capability", F, "logging"),
    ("lack completion/complete", "dead-capability", F, "completions"),
    ("hang resources/subscribe", "dead-capability", F, "resources.subscribe"),
    ("fail tools/list", "failed-refresh", F, "-32603"),
    ("hang tools/list", "failed-refresh", F, "no answer to tools/list"),
    ("lack resources/templates/list", "no-templates", W, "-32601"),
    ("lack ping", "no-ping", W, "-32601"),
    ("tasks,lack tasks/list", "dead-capability", F, "tasks.list"),
    ("templated,lack completion/complete", "dead-capability", F, "completions"),
    ("die completion/complete", "connection-lost", F, "status 3"),
    ("wordless,fail logging/setLevel", "malformed-message", F, '{"code":-32603}'),
    ("hang ping", "no-ping", W, "ping"),
    ("undeclared", "undeclared-capability", F, '"name":"grow"'),
    ("modern,lack subscriptions/listen", "refused-listen", F, "-32601"),
    ("modern,hang subscriptions/listen", "unanswered", F, "not acknowledged"),
    ("mute", "unreachable", F, "did not answer"),
    ("die prompts/list", "connection-lost", F, "status 3"),
]
WHILE_WATCHING = [
    ("silent", "silent-change", F, '0 of notifications/tools/list_changed; added ["new3"]'),
    ("modern,silent", "silent-change", F, "new3"),
    ("static,silent", "unannounced-list", W, "new3"),
    ("idle", "idle-notice", W, "the same list"),
    ("storm", "notice-storm", W, "12 notices"),
]
IN_A_CALL = [
    ("sad", "refused-call", W, '"isError":true'),
    ("fail tools/call,idle,silent", "refused-call", W, "-32603"),
    ("die tools/call", "connection-lost failed-call", F, "status 3"),
    ("hang tools/call", "failed-call", F, "grow"),
    ("bad-content", "malformed-result", F, '{"type":"text"}'),
    ("silent", "silent-change", F, "new3"),
]
OVER_HTTP = [
    ("any-origin", "open-origin", F, "Origin: https://doctor.invalid"),
    ("any-version", "unchecked-header", W, "1999-01-01 -> HTTP 200"),
    ("modern,any-version", "unchecked-header", W, "1999-01-01 -> HTTP 200"),
    ("spaced-id", "bad-session-id", F, '[" "]'),
    ("sessionless", "session-status", W, "no Mcp-Session-Id -> HTTP 200"),
    ("not-404", "session-status", W, "HTTP 400: no session [hidden]"),
    ("undying", "undying-session", F, "DELETE -> HTTP 200"),
    ("no-notices", "undelivered", F, "422"),
    ("no-get", "no-stream", W, "405"),
    ("html-get", "bad-stream", F, "<html>"),
    ("brief", "stream-lost", W, "ended the stream"),
    ("buffered", "buffered-stream", F, "no head"),
    ("modern,buffered", "buffered-stream", F, "no event"),
    ("legacy,buffered", "buffered-stream unreachable", F, "GET -> no answer"),
    ("numbered", "unknown-id", F, '"id":999'),
    ("falsy", "ignored-id", F, '"id":0'),
    ("gated", "refused-probe", W, "HTTP 401"),
    ("draft", "draft-revision", W, "2024-10-07"),
    ("plain", "content-type", F, "text/plain"),
    ("late-id", "late-session-id", F, "Mcp-Session-Id"),
    ("protected", "login-needed", W, "401"),
]
WITH_A_TOKEN = [
    ("any-origin", "any-origin", W, "doctor.invalid"),
    ("open-sse", "open-transport", F, "/sse with no token"),
    ("unchallenging", "no-challenge", W, "WWW-Authenticate: (none)"),
    ("no-metadata", "no-oauth", W, "oauth-protected-resource -> HTTP 404"),
    ("wrong-resource", "bad-oauth", F, "127.0.0.1:2"),
    ("issuer-slash", "bad-oauth", F, "calls itself"),
    ("no-pkce", "bad-oauth", F, "S256"),
    ("echo", "unreachable", F, "401"),
]
TOKEN = "s3cr3t-Zq8vLw0pXk4Tn7Rb2Ym5Hc9J"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
COLUMNS = ("faults", "rules", "severity", "wire")


def scripted(faults):
    return ScriptedServer(*faults.split(","))


def expect(report, rules, severity, wire):
    assert found(report) == dict.fromkeys(rules.split(), severity)
    assert wire in evidence(report)
    for finding in report["findings"]:
        assert statuses(report)[finding["check"]] == severity
        assert all(case["evidence"] for case in finding["cases"])
    assert report["seconds"] < 60


@pytest.mark.parametrize("era", ["", "modern"])
@pytest.mark.parametrize("way", [Pipe, Web])
def test_a_healthy_server_is_clean_waits_for_nothing_and_has_no_tool_called(way, era):
    server = way(scripted(era))
    report = examine(server)
    assert (found(report), report["seconds"]) == ({}, 0)
    assert [name for name, spoken in report["revisions"].items() if spoken] == [NEW if era else OLD]
    assert "tools/call" not in server.scripted.methods
    unknown = {"notices", "call"} | ({"oauth", "sessions" if era else "buffering"} if way is Web else set())
    assert {check for check, status in statuses(report).items() if status != "ok"} == unknown


@pytest.mark.parametrize(COLUMNS, ON_A_PIPE)
def test_a_fault_is_found_with_its_evidence_and_nothing_else_is(faults, rules, severity, wire):
    expect(examine(Pipe(scripted(faults))), rules, severity, wire)


@pytest.mark.parametrize(COLUMNS, WHILE_WATCHING)
def test_notices_are_held_against_the_list(faults, rules, severity, wire):
    expect(examine(Pipe(scripted(faults)), wait=5, changes=True), rules, severity, wire)


@pytest.mark.parametrize(COLUMNS, IN_A_CALL)
def test_the_named_tool_is_judged(faults, rules, severity, wire):
    expect(examine(Pipe(scripted(faults)), call=("grow", {})), rules, severity, wire)


@pytest.mark.parametrize(COLUMNS, OVER_HTTP)
def test_a_fault_of_http_is_found(faults, rules, severity, wire):
    expect(examine(Web(scripted(faults))), rules, severity, wire)


@pytest.mark.parametrize(COLUMNS, WITH_A_TOKEN)
def test_a_fault_of_a_protected_server_is_found(faults, rules, severity, wire):
    expect(examine(Web(scripted(f"protected,{faults}"), headers=HEADERS)), rules, severity, wire)


def test_every_rule_has_a_case_here():
    cases = ON_A_PIPE + WHILE_WATCHING + IN_A_CALL + OVER_HTTP + WITH_A_TOKEN
    assert {rule for case in (*cases, *FAULTS, *EVENT_FAULTS) for rule in case[1].split()} == set(RULES)


@pytest.mark.parametrize("era", ["", "modern"])
@pytest.mark.parametrize("way", [Pipe, Web])
def test_an_announced_change_is_counted_and_named(way, era):
    report = examine(way(scripted(era)), wait=5, changes=True)
    assert found(report) == {}
    change = {"notices": 1, "differed": True, "added": ["new3"], "removed": [], "changed": []}
    assert report["changes"]["tools"] == change
    assert statuses(report)["notices"] == statuses(report).get("buffering", "ok") == "ok"


def test_a_watch_in_which_nothing_happens_passes_nothing():
    assert statuses(examine(Pipe(ScriptedServer()), wait=5))["notices"] == "unknown"


def test_the_named_tool_is_called_once():
    server = Pipe(ScriptedServer())
    report = examine(server, call=("grow", {}))
    assert (found(report), statuses(report)["call"]) == ({}, "ok")
    assert server.scripted.methods.count("tools/call") == 1


@pytest.mark.parametrize("fault", ["hang server/discover", "die server/discover", "static,no-get"])
def test_what_the_protocol_allows_is_no_finding(fault):
    assert found(examine((Web if "get" in fault else Pipe)(scripted(fault)))) == {}


def test_a_sound_challenge_passes_and_its_metadata_gets_none_of_the_users_headers():
    server = Web(scripted("protected"), headers=HEADERS)
    report = examine(server)
    assert (found(report), statuses(report)["oauth"]) == ({}, "ok")
    asked = [headers for _, path, headers in server.requests if "well-known" in path]
    assert asked and not any("authorization" in headers for headers in asked)


def test_metadata_that_leads_to_a_private_address_is_neither_followed_nor_blamed():
    server = Web(scripted("protected,intranet"), "https://mcp.example/mcp", HEADERS)
    report = examine(server)
    assert (found(report), statuses(report)["oauth"]) == ({}, "unknown")
    assert {headers["host"] for _, _, headers in server.requests} == {"mcp.example"}


def test_no_part_of_a_secret_is_shown_though_the_server_quotes_it():
    text = json.dumps(examine(Web(scripted("protected,echo"), headers=HEADERS)))
    assert "[hidden]" in text and TOKEN[:6] not in text


def test_a_key_in_the_path_of_a_url_is_hidden():
    secrets, url = Secrets(), "https://mcp.example/github-enterprise-server/a1b2c3d4e5f6a7b8c9d0e1/mcp"
    secrets.add_request(Url.parse(url), {})
    assert secrets.hide(url) == "https://mcp.example/github-enterprise-server/[hidden]/mcp"


def test_a_flood_of_findings_is_counted_and_not_listed():
    server = Pipe(ScriptedServer())
    server.scripted.lists["tools"] += [{"name": f"t{number}"} for number in range(500)]
    [finding] = examine(server)["findings"]
    assert (finding["count"], len(finding["cases"])) == (500, 5)


@pytest.mark.parametrize(("fault", "check"), [("origin-500", "origin"), ("no-delete", "sessions")])
def test_an_answer_that_proves_nothing_leaves_its_check_unknown(fault, check):
    report = examine(Web(scripted(fault)))
    assert (found(report), statuses(report)[check]) == ({}, "unknown")


@pytest.mark.parametrize(
    ("query", "headers", "text", "shown"),
    [
        ("", {"x-key": "abc"}, "abc is not abcd", "[hidden] is not abcd"),
        ("", {"cookie": "a=one; b=two"}, "bad two", "bad [hidden]"),
        ("", {"authorization": "Basic YW5uOmh1bnRlcjI="}, "not hunter2", "not [hidden]"),
        ("?v=2&key=abc%2Fdefgh", {}, "2 abc/defgh", "2 [hidden]"),
    ],
)
def test_a_short_key_a_cookie_a_password_and_a_key_in_the_query_are_hidden(query, headers, text, shown):
    secrets = Secrets()
    secrets.add_request(Url.parse(f"https://mcp.example/mcp{query}"), headers)
    assert secrets.hide(text) == shown
