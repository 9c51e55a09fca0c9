"""What the names in an annotation mean.

Annotations are resolved one at a time, so that a failure can name its parameter, and so that one which
nobody needs (a class variable, an argument fixed by `partial`) cannot fail.
"""

import contextlib
import inspect
import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, ForwardRef, NamedTuple

# From 3.14 annotations are evaluated on demand; 3 is annotationlib.Format.FORWARDREF, which does not raise.
_LAZY = sys.version_info >= (3, 14)
_ANNOTATION_OPTIONS: dict[str, Any] = {"format": 3} if _LAZY else {}
_SIGNATURE_OPTIONS: dict[str, Any] = {"annotation_format": 3} if _LAZY else {}


def annotations_of(cls: type) -> dict[str, Any]:
    return inspect.get_annotations(cls, **_ANNOTATION_OPTIONS)


def signature_of(function: Any) -> inspect.Signature:
    return inspect.signature(function, **_SIGNATURE_OPTIONS)


class Scope(NamedTuple):
    """The namespaces in which an annotation's names are looked up."""

    module: dict[str, Any]
    near: Mapping[str, Any]  # names that hide the module's
    far: Mapping[str, Any]  # names to try when all else fails
    variables: Mapping[Any, tuple[Any, "Scope"]]  # each TypeVar's argument, and where that was written

    def resolve(self, annotation: Any) -> Any:
        seen = set()
        while isinstance(annotation, str | ForwardRef):
            module = self.module
            if isinstance(annotation, ForwardRef):
                module = _module(annotation.__forward_module__) or module
                annotation = annotation.__forward_arg__
            if annotation in seen:
                raise TypeError(f"the annotation {annotation!r} names itself")
            seen.add(annotation)
            try:
                annotation = eval(annotation, module, ChainMap(dict(self.near), module, dict(self.far)))
            except Exception as error:
                raise TypeError(
                    f"cannot resolve the annotation {annotation!r} ({error}); "
                    "define or import what it names at the top of the module, outside `if TYPE_CHECKING`"
                ) from error
        return annotation

    def inside(self, owner: Any) -> "Scope":
        """The scope of the body of a class or a type alias that was met in this one."""
        module = _module(owner.__module__)
        near = _enclosing(owner, module) | _nested(owner) | {owner.__name__: owner}
        return Scope(module, near, {**self.far, **self.near}, {})


def function_scope(function: Any, owner: type | None, fallback: Mapping[str, Any]) -> Scope:
    module = getattr(function, "__globals__", None) or _module(getattr(function, "__module__", None))
    near = _enclosing(function, module)
    for cls in reversed(owner.__mro__ if owner else ()):
        near |= _nested(cls)
    if inspect.isfunction(function):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # the cell is not filled yet
                near[name] = cell.cell_contents
    return Scope(module, near, {owner.__name__: owner, **fallback} if owner else fallback, {})


def _module(name: str | None) -> dict[str, Any]:
    return getattr(sys.modules.get(name or ""), "__dict__", {})


def _nested(owner: Any) -> dict[str, Any]:
    # Only classes: in `date: date = None` the default must not hide the type.
    return {name: item for name, item in getattr(owner, "__dict__", {}).items() if isinstance(item, type)}


def _enclosing(thing: Any, module: dict[str, Any]) -> dict[str, Any]:
    """Type parameters, and the locals of the functions that define `thing`, if they are still running.

    A name that only a postponed annotation mentions is not captured in the closure.
    """
    names = {variable.__name__: variable for variable in getattr(thing, "__type_params__", ())}
    qualname = getattr(thing, "__qualname__", "")
    frame = inspect.currentframe() if "<locals>" in qualname else None
    while frame is not None:
        if frame.f_globals is module and qualname.startswith(frame.f_code.co_qualname + ".<locals>."):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    return names
