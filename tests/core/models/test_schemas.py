"""The fields of the models, held against the schema of each revision."""

from typing import Any, get_args, get_origin

import pytest

from mcp_core import models
from mcp_core.models.layout import is_list, is_literal, is_model, is_union, members, tags
from mcp_core.models.messages import NOTIFICATIONS, REQUESTS
from tests.spec import schema

from .schema_names import FORM_FIELDS, model_for

REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]

#: Groups of members that other definitions repeat in full.
FRAGMENTS = {"Annotated", "BaseMetadata", "Icons", "ResourceContents"}

#: What goes in `_meta`, which stays plain JSON.
META = {
    "NotificationMetaObject",
    "RelatedTaskMetadata",
    "RequestMetaObject",
    "ResultMetaObject",
    "SubscriptionsListenResultMeta",  # Its name in the conformance suite's copy.
    "SubscriptionsListenResultMetaObject",
}

JSON_TYPES = {str: "string", bytes: "string", bool: "boolean", int: "integer", float: "number", list: "array"}


class Comparison:
    """Walks a revision's schema beside the models, and notes what it matched and what it could not."""

    def __init__(self, revision):
        document = schema(revision)
        self.definitions = document.get("$defs") or document["definitions"]
        self.matched = set()
        self.faults = []
        for name, definition in self.definitions.items():
            if definition.get("properties") and name not in FRAGMENTS | META | FORM_FIELDS:
                self.model(model_for(name, definition), definition, name)
                self.method(name, definition["properties"])

    def resolve(self, node):
        while "$ref" in node:
            node = self.definitions[node["$ref"].rpartition("/")[2]]
        return node

    def method(self, name, properties):
        method = properties.get("method", {}).get("const")
        if method is None:
            return
        params, result = REQUESTS[method] if method in REQUESTS else (NOTIFICATIONS[method], None)
        self.model(params, properties["params"], f"{name}.params")
        answer = name.removesuffix("Request") + "Result"
        # The table has the extension's answer to a cancel; that of 2025-11-25 is told by its shape.
        if result and answer in self.definitions:
            self.model(models.Task if method == "tasks/cancel" else result, self.definitions[answer], answer)

    def model(self, cls, node, place):
        node = self.resolve(node)
        for part in node.get("allOf", []) + node.get("anyOf", []):
            self.model(cls, part, place)
        ours = {each.key: each for each in members(cls)}
        for key, described in node.get("properties", {}).items():
            if key in tags(cls):
                if described["const"] != tags(cls)[key]:
                    self.faults.append(f"{place}.{key} has another value")
            elif key not in ours:
                self.faults.append(f"{place}.{key} has no field")
            else:
                self.matched.add((cls, key))
                self.value(ours[key].type, self.resolve(described), f"{place}.{key}")
                if ours[key].needed and key not in node.get("required", [key]):
                    self.faults.append(f"{place}.{key} is optional")

    def value(self, annotation, node, place):
        if annotation is Any or is_union(annotation):
            return
        if is_literal(annotation):
            if not set(node.get("enum") or [node["const"]]) <= set(get_args(annotation)):
                self.faults.append(f"{place} has more values")
            return
        if is_model(annotation):
            self.model(annotation, node, place)
        elif is_list(annotation):
            self.value(get_args(annotation)[0], self.resolve(node["items"]), place)
        ours = JSON_TYPES.get(get_origin(annotation) or annotation, "object")
        if node.get("type", "object") not in (ours, [ours, "null"]):
            self.faults.append(f"{place} is {node.get('type')}, not {ours}")


@pytest.mark.parametrize("revision", REVISIONS)
def test_every_member_in_the_schema_has_a_field_of_its_type(revision):
    comparison = Comparison(revision)
    assert len(comparison.matched) > 80
    assert comparison.faults == []


def test_every_field_is_in_some_schema_or_in_the_tasks_extension():
    matched = set().union(*(Comparison(revision).matched for revision in REVISIONS))
    classes = [cls for name in models.__all__ if is_model(cls := getattr(models, name))]
    unmatched = {
        f"{cls.__name__}.{each.key}"
        for cls in classes
        for each in members(cls)
        if not any(
            (other, each.key) in matched for other in classes if declares(cls, each.name) in other.__mro__
        )
    }
    assert unmatched == {
        "SubscriptionFilter.taskIds",
        "Task.error",
        "Task.inputRequests",
        "Task.pollIntervalMs",
        "Task.result",
        "Task.ttlMs",
        "UpdateTaskRequestParams.inputResponses",
        "UnknownContent.block",
    }


def declares(cls, name):
    return next(base for base in cls.__mro__ if name in getattr(base, "__annotations__", ()))
