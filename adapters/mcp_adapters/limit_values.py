"""A field of `Limits` as an operator writes it, on a command line or in a file."""

import math

import attrs

from mcp_core import Limits
from mcp_core.text import excerpt

_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def limit_value(name: str, written: object) -> float:
    """Raises `ValueError`, with a message for the operator."""
    fields = attrs.fields_dict(Limits)
    if name not in fields:
        import difflib

        hint = "".join(
            f"; did you mean {close}?" for close in difflib.get_close_matches(str(name), fields, 1)
        )
        raise ValueError(f"there is no limit {excerpt(name, 40)}{hint}")
    text, whole = str(written).strip(), fields[name].type is int
    unit = _UNITS.get(text[-3:], 1) if name.endswith("_bytes") else 1
    try:
        value = float(text if unit == 1 else text[:-3]) * unit
    except ValueError:
        value = math.nan
    if not 0 < value < 1e15 or (whole and not value.is_integer()):
        raise ValueError(f"the limit {name} must be {'a whole' if whole else 'a'} number above zero")
    return int(value) if whole else value
