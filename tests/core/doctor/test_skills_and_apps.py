"""The checks of skills and views, on a server that has each fault and on one that has none."""

import pytest

from mcp_core.extensions import apps
from mcp_core.extensions.skills import IDENTIFIER, Bundle

from .examining import Pipe, evidence, examine, found
from .scripted_server import ScriptedServer

BUNDLE = Bundle("a", {"SKILL.md": b"---\nname: a\ndescription: d\n---\n"})
VIEW = "ui://a/view"
FAULTS = [
    ({"skills/list": None}, "dead-capability", "skills/list failed"),
    ({"resources/directory/read": None}, "dead-capability", "resources/directory/read"),
    ({"skills/list": {"skills": [{**BUNDLE.entry, "resources": []}]}}, "bad-skill", "among its own"),
    ({"skills/get": {"skill": {}}}, "bad-skill", "and the list differ"),
    ({"skill://no-such-skill/SKILL.md": {}}, "bad-skill", "unknown skill"),
    ({"resources/read": {"contents": [{"text": "other"}]}}, "bad-skill", "its size"),
    ({VIEW: None}, "bad-view", "cannot be read"),
    ({VIEW: {"contents": [{"mimeType": "text/html", "text": ""}]}}, "bad-view", "no contents of the type"),
    ({"ui": {"resourceUri": "https://a.test"}}, "bad-view", "starts with ui://"),
    ({"ui": {"visibility": ["user"]}}, "bad-view", "visibility"),
]


class Extended(ScriptedServer):
    """Has a skill and a view. `changes` replace its results, by URI or by method; None is an error."""

    def __init__(self, changes):
        super().__init__("")
        self.results = {
            "skills/list": {"skills": [BUNDLE.entry]},
            "skills/get": {"skill": BUNDLE.entry},
            "resources/directory/read": {"resources": []},
            "resources/read": BUNDLE.read(BUNDLE.uri),
            "skill://no-such-skill/SKILL.md": None,
            VIEW: {"contents": [{"mimeType": apps.MIME_TYPE, "text": "<p>"}]},
            "ui": {"resourceUri": VIEW},
            **changes,
        }

    def answer(self, request):
        for key in ((request.get("params") or {}).get("uri"), request.get("method")):
            if key in self.results:
                result, error = (
                    self.results[key],
                    {"code": -32602 if "://" in key else -32601, "message": "No"},
                )
                outcome = {"error": error} if result is None else {"result": result}
                return [{"jsonrpc": "2.0", "id": request["id"], **outcome}]
        messages = super().answer(request)
        for result in (each.get("result", {}) for each in messages):
            if "capabilities" in result:
                result["capabilities"]["extensions"] = {IDENTIFIER: {"directoryRead": True}}
            if "tools" in result:
                result["tools"] = [{**tool, "_meta": {"ui": self.results["ui"]}} for tool in result["tools"]]
        return messages


def test_a_sound_skill_and_view_are_tried_and_give_no_finding():
    report = examine(Pipe(Extended({})))
    [note] = [row["note"] for row in report["checks"] if row["check"] == "capabilities"]
    assert found(report) == {} and note.endswith("skills (1), views (1)")


@pytest.mark.parametrize(("changes", "rule", "words"), FAULTS)
def test_each_fault_is_found(changes, rule, words):
    report = examine(Pipe(Extended(changes)))
    assert found(report) == {rule: "fault"} and words in evidence(report)
