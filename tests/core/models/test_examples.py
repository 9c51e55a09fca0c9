"""Every example of the specification survives the models."""

import copy
import json

import attrs

from mcp_core import models
from mcp_core.models import ElicitRequestParams, Model, UnknownContent
from tests.spec import examples_dir, schema

from .schema_names import FORM_FIELDS, model_for


def examples():
    folders = sorted(path for path in examples_dir().iterdir() if path.is_dir())
    assert len(folders) > 80
    for folder in folders:
        files = sorted(folder.iterdir())
        assert files, folder.name
        for file in files:
            yield folder.name, f"{folder.name}/{file.name}", json.loads(file.read_text(encoding="utf-8"))


def read(name, value):
    """The model of an example, and the JSON that it was read from. Some are only parts of a payload."""
    if name in FORM_FIELDS:
        wire = {"message": "?", "requestedSchema": {"type": "object", "properties": {"field": value}}}
        return ElicitRequestParams.from_wire(wire), wire
    if name == "InputRequests":
        wire = {"resultType": "input_required", "inputRequests": value}
        return models.InputRequiredResult.from_wire(wire), wire
    if name == "InputResponses":
        wire = {"inputResponses": value}
        return models.InputResponseRequestParams.from_wire(wire), wire
    definitions = schema("2026-07-28")["$defs"]
    cls = model_for(name, definitions[name])
    if cls is models.JSONRPCResultResponse:
        request = definitions[name.removesuffix("ResultResponse") + "Request"]
        return cls.from_wire(value, method=request["properties"]["method"]["const"]), value
    return cls.from_wire(value), value


def untyped(value):
    """Whatever in a model was merely kept, not understood."""
    if isinstance(value, UnknownContent):
        yield "unknown block"
    elif isinstance(value, Model):
        yield from (f"{type(value).__name__}.{key}" for key in value.extra)
        for field in attrs.fields(type(value)):
            item = getattr(value, field.name)
            if field.name in ("params", "result") and isinstance(item, dict):
                yield field.name
            if field.name == "input_responses" and item:
                yield from (key for key, answer in item.items() if not isinstance(answer, Model))
            yield from untyped(item)
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from untyped(item)


def test_every_example_is_written_back_unchanged():
    for name, label, value in examples():
        before = copy.deepcopy(value)
        model, wire = read(name, value)
        # As text, since 1, 1.0 and True are equal in Python.
        assert json.dumps(model.to_wire(), sort_keys=True) == json.dumps(wire, sort_keys=True), label
        assert value == before, label


def test_every_example_is_understood_and_not_merely_kept():
    kept = {label: list(untyped(read(name, value)[0])) for name, label, value in examples()}
    assert {label: parts for label, parts in kept.items() if parts} == {
        # This example has a member that its own schema does not.
        "ListRootsRequest/list-roots-request.json": ["InputRequest.id"]
    }
