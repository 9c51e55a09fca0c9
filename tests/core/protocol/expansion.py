"""Expansion of URI templates (RFC 6570, level 4). The product only matches, which must undo this."""

from collections.abc import Mapping

from mcp_core.protocol.uri_template import _encode, _parse


def expand(template, values):
    """Values are scalars, lists or mappings. One that is missing or None is left out."""
    return "".join(part if isinstance(part, str) else _expand(part, values) for part in _parse(template.text))


def _expand(expression, values):
    operator = expression.operator
    items = [item for each in expression.variables for item in _items(operator, each, values.get(each.name))]
    return operator.first + operator.separator.join(items) if items else ""


def _items(operator, variable, value):
    """What one variable adds to its expression (section 3.2.1)."""

    def encode(item, prefix=None):
        text = str(item).lower() if isinstance(item, bool) else str(item)
        return _encode(text[:prefix], operator.reserved)

    def named(text, name=variable.name):
        if not operator.named:
            return text
        return f"{name}={text}" if text else name + operator.if_empty

    if value is None:
        return []
    if not isinstance(value, Mapping | list | tuple):
        return [named(encode(value, variable.prefix))]
    if variable.prefix:
        raise ValueError(f"The variable {variable.name!r} has a prefix, so it cannot be a list or a mapping")
    if isinstance(value, Mapping):
        pairs = [(encode(key), encode(item)) for key, item in value.items() if item is not None]
        if variable.explode:
            return [named(item, key) if operator.named else f"{key}={item}" for key, item in pairs]
        texts = [text for pair in pairs for text in pair]
    else:
        texts = [encode(item) for item in value if item is not None]
        if variable.explode:
            return [named(text) for text in texts]
    return [named(",".join(texts))] if texts else []
