"""The checks that send a request and judge its answer: capabilities, ids, and the one tool that was named."""

import re

from ..actions import Send
from ..bindings.headers import JSON, media_type
from ..bindings.http_client.client import HttpClient
from ..bindings.http_client.fetch import Ending, HttpResponse
from ..client.call import Call
from ..errors import METHOD_NOT_FOUND, BadResponse, CallError, RemoteError, Unsupported
from ..protocol.lists import PROMPTS, RESOURCES, TEMPLATES, TOOLS, TOPICS
from ..wire.codec import Object, encode, member
from ..wire.envelope import Id
from ..wire.frames import read
from .apps import check_views
from .events import check_events
from .items import result_problem
from .lists import Lists, check_undeclared
from .skills import check_skills
from .strict import quote
from .visit import Script, Visit


def check_capabilities(visit: Visit, lists: Lists) -> Script[None]:
    session, stateless = visit.session, visit.session.revision.stateless
    declared = session.capabilities
    calls: dict[str, Call] = {}
    if not stateless:
        calls["ping"] = visit.request("ping")  # It must be answered (2025-11-25, basic/utilities/ping).
        if declared.get("logging") is not None:
            calls["logging"] = visit.request("logging/setLevel", {"level": "info"})
        if session.revision.tasks == "core" and member(declared, "tasks", "list") is not None:
            calls["tasks.list"] = visit.request("tasks/list")
    if declared.get("completions") is not None and (params := _something_to_complete(lists)):
        calls["completions"] = visit.request("completion/complete", params)
    # A stateless subscription is a listen. If listens already fail, trying one would repeat that finding.
    can_listen = not stateless or not visit.report.has("unanswered", "refused-listen", "buffered-stream")
    if member(declared, "resources", "subscribe") and lists.get(RESOURCES) and can_listen:
        calls["resources.subscribe"] = session.subscribe(lists[RESOURCES][0]["uri"], now=visit.now)
    yield from visit.finish(*calls.values())
    if visit.lost:
        return
    for name, call in calls.items():
        error = call.outcome
        # Any other error, and a subscription that is declined, show that the method is there.
        answered = isinstance(error, RemoteError) and error.code != METHOD_NOT_FOUND
        if isinstance(error, CallError) and name == "ping":
            visit.violate("no-ping", "ping failed", str(error))
        elif isinstance(error, CallError) and not answered and not isinstance(error, Unsupported):
            visit.violate("dead-capability", f"{name} is declared, and {call.method} failed", str(error))
    yield from check_undeclared(visit)
    tried = [*(topic for topic in TOPICS if declared.get(topic) is not None), *calls]
    tried += yield from check_skills(visit)
    tried += yield from check_events(visit)
    tried += yield from check_views(visit, lists.get(TOOLS, []))
    visit.report.passed("capabilities", f"answered: {', '.join(tried)}" if tried else "none is declared")


def check_listen(visit: Visit) -> None:
    """A listen should be granted each list that declares `listChanged` (2026-07-28, server/tools)."""
    session = visit.session
    wanted = [topic for topic in TOPICS if member(session.capabilities, topic, "listChanged")]
    missing = [topic for topic in wanted if not session.subscriptions.covers(topic)]
    if session.revision.stateless and missing and session.listen_answer:
        detail = f"listChanged is declared for {', '.join(missing)}, and a listen does not get it"
        visit.violate("refused-listen", detail, session.listen_answer)


def check_ids(visit: Visit) -> Script[None]:
    """Send a string and zero as ids, since the session's own count from 1 (2026-07-28, basic/index)."""
    session, binding = visit.session, visit.binding
    ids: tuple[Id, ...] = ("doctor-1", 0)
    strays, transfers = session.strays, []
    sends = [harmless(visit, id) for id in ids]
    session.echoes = dict.fromkeys(ids, False)

    def take(data: object) -> None:
        if isinstance(data, bytes) and data:
            session.receive(read(data, visit.limits), now=visit.now)

    def ended(ending: Ending) -> None:
        if isinstance(ending, HttpResponse) and (ending.status < 300 or media_type(ending.headers) == JSON):
            take(ending.body)

    for send in sends:
        if isinstance(binding, HttpClient) and binding.exchanges:
            request = binding.request_for(send)
            transfers.append(binding.transfer(request, ended, lambda event: take(event.data)))
        else:
            binding.send(send)
    yield (
        visit.limits.probe_timeout,
        lambda: visit.lost or sum(session.echoes.values()) + session.strays - strays >= len(ids),
    )
    for transfer in transfers:
        transfer.cancel()
    if visit.lost:
        return
    if not any(session.echoes.values()) and visit.report.has("no-ping"):
        visit.report.unknown("ids", "other ids are tried with ping, which it does not answer")
        return
    for id, send in zip(ids, sends, strict=True):
        if not session.echoes[id] and session.strays == strays:
            visit.violate("ignored-id", f"the id {quote(id)} got no response", f"sent {quote(send.message)}")
    visit.report.passed("ids", "integers, zero and a string came back as they were sent")


def call_tool(visit: Visit, name: str, arguments: Object) -> Script[None]:
    started = visit.now
    [outcome] = yield from visit.finish(visit.session.call_tool(name, arguments, now=started))
    if isinstance(outcome, RemoteError | Unsupported):
        visit.violate("refused-call", f"the call of {quote(name)} was refused", str(outcome))
    elif isinstance(outcome, BadResponse) and visit.report.has("malformed-result"):
        visit.violate("refused-call", f"the result of {quote(name)} cannot be used", str(outcome))
    elif isinstance(outcome, CallError):
        visit.violate("failed-call", f"the call of {quote(name)} did not end", str(outcome))
    elif outcome.get("isError"):
        visit.violate("refused-call", f"the tool {quote(name)} reported a failure", quote(outcome))
    else:
        if problem := result_problem(outcome):
            visit.violate("malformed-result", f"the result of {quote(name)}: {problem}", quote(outcome))
        visit.report.passed("call", f"{name} answered in {(visit.now - started) * 1000:.0f} ms")


def harmless(visit: Visit, id: Id) -> Send:
    """A request that changes nothing, to be sent on the binding without the session's knowledge."""
    meta = visit.session.requests.meta
    method, params = ("server/discover", {"_meta": meta}) if meta else ("ping", {})
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    return Send(message, encode(message))


def _something_to_complete(lists: Lists) -> Object | None:
    for prompt in lists.get(PROMPTS, ()):
        arguments = prompt.get("arguments")
        if type(arguments) is list and arguments and type(name := member(arguments[0], "name")) is str:
            reference = {"type": "ref/prompt", "name": prompt["name"]}
            return {"ref": reference, "argument": {"name": name, "value": ""}}
    for template in lists.get(TEMPLATES, ()):
        if variable := re.search(r"\{\W?(\w+)", template["uriTemplate"]):
            reference = {"type": "ref/resource", "uri": template["uriTemplate"]}
            return {"ref": reference, "argument": {"name": variable[1], "value": ""}}
    return None
