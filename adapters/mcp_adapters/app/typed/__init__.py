"""Typed Python on one side, JSON and its schemas on the other."""

from .constraints import Header
from .edits import Edit, both, edited
from .forms import Form
from .plain import to_json, without_nan
from .promises import Formats
from .scopes import signature_of
from .signature import Signature, is_async, is_coroutine_function

__all__ = [
    "Edit",
    "Form",
    "Formats",
    "Header",
    "Signature",
    "both",
    "edited",
    "is_async",
    "is_coroutine_function",
    "signature_of",
    "to_json",
    "without_nan",
]
