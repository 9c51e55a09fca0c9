"""The three things that a server can ask of a client, and what each needs of the client's revision.

They are elicitation, sampling and roots (2026-07-28, client/elicitation, client/sampling and client/roots).
"""

import re
from typing import Any

from ..errors import MISSING_CAPABILITY, Misuse, ProtocolError
from ..revisions import Revision
from ..text import excerpt
from ..wire.codec import Object, member
from .eras import Peer
from .shapes import text_block

ELICIT = "elicitation/create"
SAMPLE = "sampling/createMessage"
ROOTS = "roots/list"
METHODS = (ELICIT, SAMPLE, ROOTS)
METHODS_WITH_ROUNDS = ("tools/call", "prompts/get", "resources/read")
"""Only these may be answered with a request for input (2026-07-28, basic/patterns/mrtr)."""

_ROLES = ("user", "assistant")
_NEWER_SAMPLED = ("audio", "tool_use", "tool_result")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20\x7f]+")


def supports(peer: Peer, feature: str) -> bool:
    """Whether a client offers a feature such as `roots`, `sampling.tools` or `elicitation.url`."""
    name, _, detail = feature.partition(".")
    declared = peer.capabilities.get(name)
    if type(declared) is not dict:
        return False
    if name == "elicitation":
        if peer.revision.elicitation == "none":
            return False
        if detail == "form":  # An empty declaration means forms (SEP-1036).
            return "form" in declared or "url" not in declared
        if detail and peer.revision.elicitation != "modes":
            return False
    if feature == "sampling.tools" and not peer.revision.sampling_tools:
        return False
    return not detail or declared.get(detail) is not None


def feature_for(method: str, params: Object) -> str:
    if method == ELICIT:
        return f"elicitation.{excerpt(params.get('mode') or 'form', 40)}"
    if method == SAMPLE:
        return "sampling.tools" if params.get("tools") or params.get("toolChoice") else "sampling"
    return "roots"


def missing_capability(required: Object, what: str) -> ProtocolError:
    message = f"This request needs {what}, which the client does not offer"
    return ProtocolError(MISSING_CAPABILITY, message, {"requiredCapabilities": required})


def shape_question(request: Object, peer: Peer, elicitation_id: str) -> Object:
    """A question as this client can read it. Raises `ProtocolError` if the client cannot take it."""
    method, params = request.get("method"), request.get("params") or {}
    if method not in METHODS or type(params) is not dict:
        raise Misuse(f"a question needs one of the methods {', '.join(METHODS)}, and an object for params")
    feature = feature_for(method, params)
    if not supports(peer, feature):
        name, _, detail = feature.partition(".")
        raise missing_capability({name: {detail: {}} if detail else {}}, feature)
    if method == ELICIT:
        _check_elicitation(params, feature)
    if feature == "elicitation.url":
        params = {"elicitationId": elicitation_id, **params}
        if not peer.revision.elicitation_ids:
            del params["elicitationId"]
    elif method == ELICIT and peer.revision.elicitation == "basic":
        params = _basic_form(params)
    elif method == SAMPLE:
        params = _sampling(params, peer)
    return {"method": method, "params": params}


def answer_problem(method: str, answer: Any) -> str | None:
    """What is wrong with the shape of an answer, or None."""
    if type(answer) is not dict:
        return "it is not an object"
    if method == ELICIT:
        if answer.get("action") not in ("accept", "decline", "cancel"):
            return "its action is not accept, decline or cancel"
        if not isinstance(answer.get("content"), dict | None):
            return "its content is not an object"
    elif method == SAMPLE and not isinstance(answer.get("content"), dict | list):
        return "it has no content"
    elif method == ROOTS and type(answer.get("roots")) is not list:
        return "it has no list of roots"
    return None


def shape_answer(method: str, answer: Object, revision: Revision) -> Object:
    """An answer as this server can read it. Raises `Misuse` if there is no such form."""
    if method != SAMPLE:
        return answer
    if answer.get("role") not in _ROLES or type(answer.get("model")) is not str:
        raise Misuse("a sampled message needs the role user or assistant, and the name of its model")
    if revision.sampling_tools:
        return answer
    blocks = _blocks(answer)
    if len(blocks) != 1 and not all(map(_is_text, blocks)):
        raise Misuse(f"revision {revision.name} allows one block of content in a sampled message")
    block = blocks[0] if len(blocks) == 1 else text_block("\n".join(block["text"] for block in blocks))
    if (kind := member(block, "type")) in _NEWER_SAMPLED and kind not in revision.content_types:
        raise Misuse(f"revision {revision.name} has no {kind} content in a sampled message")
    return {**answer, "content": block}


def tool_turn_problem(messages: Any) -> str | None:
    """Every tool use is followed at once by its result, in a message that holds nothing else (SEP-1577)."""
    expected: set[str] = set()
    end: Object = {"content": []}
    for message in [*messages, end] if type(messages) is list else ():
        blocks = _blocks(message)
        results = [repr(each.get("toolUseId")) for each in blocks if member(each, "type") == "tool_result"]
        if set(results) != expected or (results and len(results) != len(blocks)):
            return "each tool use must be followed by a message with just the matching tool results"
        expected = {repr(block.get("id")) for block in blocks if member(block, "type") == "tool_use"}
    return None


def _check_elicitation(params: Object, feature: str) -> None:
    url = params.get("url")
    if type(params.get("message")) is not str:
        raise Misuse("an elicitation needs a string for its message")
    if feature == "elicitation.form" and type(params.get("requestedSchema")) is not dict:
        raise Misuse("a form needs an object for its requestedSchema")
    if feature == "elicitation.url" and not (type(url) is str and _URL.fullmatch(url)):
        raise Misuse("an elicitation's url starts with a scheme and has no spaces")


def _basic_form(params: Object) -> Object:
    """A form for 2025-06-18, which has no mode (SEP-1036), titled choices or multiple choice (SEP-1330)."""
    schema = params.get("requestedSchema") or {}
    if not _is_form(schema):
        raise Misuse("a form's properties are objects, its required is a list, and each choice has a const")
    fields = {}
    for name, field in (schema.get("properties") or {}).items():
        if field.get("type") == "array":
            if name in schema.get("required", ()):
                raise missing_capability({"elicitation": {"form": {}}}, "a form with multiple choice")
            continue
        fields[name] = {key: value for key, value in field.items() if key != "oneOf"}
        if choices := field.get("oneOf"):
            fields[name]["enum"] = [choice["const"] for choice in choices]
            fields[name]["enumNames"] = [choice.get("title", choice["const"]) for choice in choices]
    rest = {key: value for key, value in params.items() if key != "mode"}
    return {**rest, "requestedSchema": {**schema, "properties": fields}}


def _is_form(schema: Any) -> bool:
    fields = member(schema, "properties") or {}
    if type(schema) is not dict or type(fields) is not dict or type(schema.get("required", [])) is not list:
        return False
    for field in fields.values():
        if type(field) is not dict or type(choices := field.get("oneOf") or []) is not list:
            return False
        if not all(type(choice) is dict and "const" in choice for choice in choices):
            return False
    return True


def _sampling(params: Object, peer: Peer) -> Object:
    messages = params.get("messages")
    listed = type(messages) is list and all(type(message) is dict for message in messages)
    if messages is None or not listed or type(params.get("maxTokens")) is not int:
        raise Misuse("a sampling request needs a list of messages and an integer for maxTokens")
    if any(message.get("role") not in _ROLES or message.get("content") is None for message in messages):
        raise Misuse("each message to sample from needs content, and the role user or assistant")
    if problem := tool_turn_problem(messages):
        raise Misuse(problem)
    if not supports(peer, "sampling.tools"):  # Such a client may refuse even an empty list.
        params = {key: value for key, value in params.items() if key not in ("tools", "toolChoice")}
    if peer.revision.sampling_tools:
        if supports(peer, "sampling.context"):
            return params
        return {key: value for key, value in params.items() if key != "includeContext"}
    single = [{**message, "content": block} for message in messages for block in _blocks(message)]
    for message in single:
        if (kind := str(member(message, "content", "type"))) not in peer.revision.content_types:
            raise missing_capability({"sampling": {}}, f"sampling with {kind} content")
    return {**params, "messages": single}


def _blocks(message: Any) -> list[Any]:
    content = member(message, "content")
    return content if type(content) is list else [content]


def _is_text(block: Any) -> bool:
    return bool(member(block, "type") == "text") and type(block.get("text")) is str
