"""What the reference documents, as data. As a program, it prints that as JSON.

It is worked out by `tests.docs.reference`, which writes that page. In the release's tree that module is the
release's own, so each version says for itself what is public.
"""

import ast
import importlib
import inspect
import json
import typing

import click

from tests.docs import reference


def signature(function):
    """The parameters, each as [name, kind, the text of its default or None]."""
    found = ast.parse(f"def _{reference.parameters(function)}: ...").body[0].args
    by_place = [(each, "position") for each in found.posonlyargs] + [(each, "either") for each in found.args]
    defaults = [None] * (len(by_place) - len(found.defaults)) + found.defaults + found.kw_defaults
    named = zip(by_place + [(each, "keyword") for each in found.kwonlyargs], defaults, strict=True)
    shown = [[each.arg, kind, default and ast.unparse(default)] for (each, kind), default in named]
    starred = {"*": found.vararg, "**": found.kwarg}
    return shown + [[each.arg, stars, "..."] for stars, each in starred.items() if each]


def describe(function):
    if function is None:
        return {"is": ["an attribute"]}
    if "NoReturn" in str(getattr(function, "__annotations__", {}).get("return")):
        return {"is": [], "parameters": None}  # It only refuses, so no working program calls it.
    kind = "a coroutine function" if inspect.iscoroutinefunction(function) else "a function"
    return {"is": [kind], "parameters": signature(function)}


def documented(cls):
    """The names of a class's public members, with `()` for its constructor."""
    base = next((base for base in cls.__mro__[1:] if base in reference.public_classes()), None)
    inherited = documented(base) - {"()"} if base else set()
    if cls.__name__ in reference.ONLY:
        return inherited | {*reference.ONLY[cls.__name__].split()}
    own = reference.members(cls).keys() - (reference.members(base) if base else {})
    made = reference.is_ours(cls.__init__) and cls.__name__ not in reference.MADE_BY_THE_LIBRARY
    return inherited | own | ({"()"} if made else set())


def names():
    for path in reference.MODULES:
        module = importlib.import_module(path)
        for name in module.__all__:
            thing, label = getattr(module, name), f"{path}.{name}"
            if inspect.isclass(thing):
                public = reference.public_classes()
                bases = [base for base in thing.__mro__[1:] if base in public or not reference.is_ours(base)]
                yield label, {"is": [f"a subclass of {base.__name__}" for base in bases]}
                known = {**reference.members(thing), "()": (thing.__init__, "")}
                yield from ((f"{label}.{each}", describe(known[each][0])) for each in documented(thing))
            elif choices := typing.get_args(thing):
                shown = [each for each in choices if each in reference.public_classes() or type(each) is str]
                yield label, {"is": [f"a union with {getattr(each, '__name__', each)}" for each in shown]}
            else:
                yield label, describe(thing) if callable(thing) else {"is": []}


def commands():
    context = click.Context(reference.commands)
    for name in reference.commands.list_commands(context):
        params = reference.commands.get_command(context, name).params
        options = [each for each in params if isinstance(each, click.Option)]
        taken = [["", "position", None if each.required else "..."] for each in params if each not in options]
        taken += [[each.opts[0], "keyword", None] for each in options if each.required]
        yield f"mcp-sansio {name}", {"is": [], "parameters": taken}
        for option in options:
            facts = ["a flag" if option.is_flag else "an option with a value"]
            facts += ["repeatable"] * option.multiple
            facts += [f"open to {choice}" for choice in getattr(option.type, "choices", ())]
            for flag in option.opts + option.secondary_opts:
                yield f"mcp-sansio {name} {flag}", {"is": facts}


def surface():
    return dict([*names(), *commands()])


if __name__ == "__main__":
    print(json.dumps(surface()))
