"""A tool's input schema, in the shape that vendors' APIs take.

They want JSON Schema 2020-12 whose root is a plain object, and one schema that they refuse fails the whole
request. The result may allow more than the tool's own schema does, and never less: the server still checks.
"""

from typing import Any
from urllib.parse import unquote

from ..wire.codec import Object, encode
from .names import NameRule

_ONE = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_TABLES = ("properties", "patternProperties", "dependentSchemas")
_DROPPED = (
    *("$schema", "$id", "$anchor", "$dynamicAnchor", "$dynamicRef", "$defs", "definitions", "dependencies"),
    *("additionalItems", "unevaluatedItems", "unevaluatedProperties"),
)
"""What names or holds schemas, which references here have no need of, and what depends on their layout."""
_NOT_AT_THE_ROOT = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else")
_DEFINITIONS = NameRule("A-Za-z0-9_", 64)
_BRANCHES = 256
"""The most branches that are searched for a root's properties."""


class Parameters:
    """Rewrites one schema. `own_names` leads from each renamed parameter back to the tool's name for it."""

    def __init__(self, original: Object, names: NameRule | None, *, lone_refs: bool) -> None:
        self._original, self._lone_refs = original, lone_refs
        self._wanted: list[tuple[str, Any]] = []
        self._references: dict[str, str] = {}
        self._names: set[str] = set()
        root = self._rewrite(original)
        definitions = {
            name: self._rewrite(target) for name, target in self._wanted
        }  # The list grows meanwhile.
        self.schema = self._flatten(root, definitions)
        self.own_names = {} if names is None else self._rename(names)
        if definitions:
            self.schema["$defs"] = definitions

    def _rewrite(self, schema: Any) -> Any:
        if type(schema) is not dict:
            return schema if type(schema) is bool else {}
        node = {key: value for key, value in schema.items() if key not in _DROPPED}
        if type(node.get("items")) is list:  # A tuple, before 2020-12.
            node["prefixItems"], node["items"] = node["items"], schema.get("additionalItems", {})
        if "array" in (kinds if type(kinds := node.get("type")) is list else [kinds]):
            node.setdefault("items", {})  # OpenAI requires it.
        for key in list(node):
            value = node[key]
            if key in _ONE:
                node[key] = self._rewrite(value)
            elif key in _LISTS and type(value) is list and value:
                node[key] = [self._rewrite(each) for each in value]
            elif key in _TABLES and type(value) is dict:
                node[key] = {name: self._rewrite(each) for name, each in value.items()}
            elif key == "required" and type(value) is list:
                node[key] = list(dict.fromkeys(name for name in value if type(name) is str))
            elif key in (*_LISTS, *_TABLES, "required") or (
                key.startswith("exclusiveM") and type(value) is bool
            ):
                del node[key]  # It is malformed, or in the form of a draft before 06.
        if reference := self._reference(node.pop("$ref", None)):
            if self._lone_refs and node.keys() - {"description", "default"}:
                node.setdefault("anyOf", [{"$ref": reference}])
            else:
                node["$ref"] = reference
        return node

    def _reference(self, pointer: Any) -> str | None:
        """Every target becomes a member of `$defs`. None if it is outside the schema, or missing."""
        if type(pointer) is not str or not f"{pointer}/".startswith("#/"):
            return None
        if pointer not in self._references:
            target: Any = self._original
            step = "root"
            for step in unquote(pointer).split("/")[1:]:
                members = (
                    {str(at): each for at, each in enumerate(target)} if type(target) is list else target
                )
                target = (
                    members.get(step.replace("~1", "/").replace("~0", "~")) if type(members) is dict else None
                )
            if target is None:
                return None
            name = _DEFINITIONS.stand_ins([step])[step]
            while name in self._names:
                name += f"_{len(self._names)}"
            self._names.add(name)
            self._wanted.append((name, target))
            self._references[pointer] = f"#/$defs/{name}"
        return self._references[pointer]

    def _flatten(self, root: Object, definitions: Object) -> Object:
        """Gather the properties of the root's branches in the root, and state its other rules in words."""
        rules = {key: root.pop(key) for key in _NOT_AT_THE_ROOT if key in root}
        found: dict[str, list[Any]] = {}
        required: list[str] = []
        branches, followed = [({**root, **rules}, True)], set()
        for at, (branch, always) in enumerate(branches):  # The list grows meanwhile.
            if type(branch) is not dict or at >= _BRANCHES:
                continue
            for name, schema in branch.get("properties", {}).items():
                if name not in root.get("properties", ()) and schema not in found.setdefault(name, []):
                    found[name].append(schema)
            required += branch.get("required", []) if always else []
            if "$ref" in branch and branch["$ref"] not in followed:
                followed.add(branch["$ref"])
                branches.append((definitions[branch["$ref"].removeprefix("#/$defs/")], always))
            for key in ("allOf", "anyOf", "oneOf"):
                listed = branch.get(key, ())
                branches += [(each, always and (key == "allOf" or len(listed) == 1)) for each in listed]
        gathered = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in found.items()}
        root |= {"type": "object", "properties": root.get("properties", {}) | gathered}
        if required:
            root["required"] = list(dict.fromkeys(required))
        if rules:
            said = f"The arguments must also fit this schema: {encode(rules).decode()}"
            root["description"] = f"{root.get('description', '')}\n{said}".lstrip()
        return root

    def _rename(self, names: NameRule) -> dict[str, str]:
        schema = self.schema
        stand_ins = names.stand_ins([*schema["properties"], *schema.get("required", ())])
        schema["properties"] = {stand_ins[name]: each for name, each in schema["properties"].items()}
        if "required" in schema:
            schema["required"] = [stand_ins[name] for name in schema["required"]]
        return {stand_in: name for name, stand_in in stand_ins.items() if stand_in != name}
