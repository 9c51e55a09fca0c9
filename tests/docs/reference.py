"""docs/reference.md, which pins the public API. `python -m tests.docs.reference` writes it again.

Every name in the `__all__` of `MODULES` is public. So is every member without a leading underscore, except
in the classes of `ONLY`, whose other members are for the library's own parts.
"""

import ast
import functools
import importlib
import inspect
import textwrap
import typing

import attrs
import click

from mcp_adapters.cli.group import group as commands
from mcp_adapters.extensions.events import EventOptions
from mcp_core import Limits, models
from mcp_core.entropy import Entropy
from mcp_core.extensions.apps import Policy
from mcp_core.machine.agenda import Agenda
from mcp_core.machine.link import Link
from mcp_core.server.replication import Replication
from mcp_core.server.storage import Storage

from .pages import ROOT

PAGE = ROOT / "docs" / "reference.md"
START = "<!-- Generated from here on. -->\n"

MODULES = [
    "mcp_core",
    "mcp_core.http",
    "mcp_core.oauth.client",
    "mcp_core.oauth.server",
    "mcp_core.trace",
    "mcp_core.testing",
    "mcp_core.testing.strategies",
    "mcp_core.models",
    "mcp_core.vendors",
    "mcp_core.extensions.apps",
    "mcp_core.extensions.events",
    "mcp_core.extensions.events.client",
    "mcp_core.extensions.events.server",
    "mcp_core.extensions.skills",
    "mcp_adapters.extensions.events",
    "mcp_adapters",
    "mcp_adapters.threads",
]

# `()` stands for the constructor. A base class that is described too gives its own members.
MACHINE = "drain deadline handle_timeout"
ONLY = {
    "Agenda": "now emit filters",
    "Auth": "store",
    "Authorizer": "()",
    "Call": "id method params tool status outcome progress task_id tag",
    "Channel": "address tag wants_data finished aborted connection_made receive_data receive_eof "
    f"connection_lost data_to_send {MACHINE}",
    "ClientSession": "() server closed connection_made connection_lost receive request_failed request "
    "call_tool resume_task read_list read_resource subscribe unsubscribe ping wait_ready cancel respond "
    "watch set_roots set_log_level set_extension add_extension notify close "
    f"open_call end_call capabilities agenda entropy limits {MACHINE}",
    "Command": "()",
    "Entropy": "token backoff",
    "Entry": "() key item target scopes",
    "Errand": "flow attended cancelled finish",
    "EventClient": "() subscribe unsubscribe",
    "EventType": "() name event",
    "Exchange": "status response_headers streaming made_progress",
    "Extension": "()",
    "Fetch": "address may_have_arrived receive_head",
    "Gateway": "() run serve_stdio serve_http asgi_app wsgi_app",
    "HttpClient": "() start",
    "HttpConnection": "()",
    "HttpRequest": "method url headers body public_only",
    "HttpResponse": "()",
    "HttpServer": f"() open upgrade finish {MACHINE}",
    "HttpSettings": "()",
    "Hub": "() standalone put remove replace resource_updated complete_elicitation set_extension set_method "
    "intercept set_visibility visibility_checked view set_provider list_changed add_extension broadcast "
    "agenda entropy limits storage cluster on_close wall_clock "
    f"set_wall_clock observe stored store_failed close {MACHINE}",
    "Introspection": "()",
    "JwtVerifier": "()",
    "Kind": "name method key",
    "Link": "congested",
    "Listing": "stale version",
    "ModelError": "problem path",
    "Peer": "revision capabilities info instructions log_level",
    "PendingLogin": "url to_json from_json",
    "PipeClient": "() start",
    "PipeServer": "() session",
    "Principal": "()",
    "Protection": "()",
    "Question": "kind method params call tag",
    "Replication": "on tell",
    "Revision": "name stateless",
    "ServerCall": "session id method params meta arguments entry target peer principal round answers state "
    "headers via aborted ended lookup view hub link tag",
    "ServerSession": "() id peer closed receive postpone respond progress log notify start_task "
    f"interrupt_stream now pass_request conclude pass_response abort finish close {MACHINE}",
    "SimulatedStore": "delay failure values",
    "Site": "at",
    "StaticTokens": "()",
    "Storage": "ask",
    "Subscription": "name arguments cursor mode opened",
    "Tcp": "host port tls_name tunnel public_only check_resolved tunnel_is_open",
    "Timer": "() start stop running",
    "View": "shows get each resolve current",
    "Url": "scheme host port path absolute",
}
MADE_BY_THE_LIBRARY = {
    "BlockingContext",
    "Connection",
    "Context",
    "Emitter",
    "Events",
    "GroupEvents",
    "Listing",
    "Request",
    "Skill",
    "SkillFile",
    "Stream",
    "ToolCall",
}
PARTS = {"agenda": Agenda, "entropy": Entropy, "storage": Storage, "cluster": Replication, "link": Link}
"""What an extension reaches through a hub, a session or a call, by the attribute that has it."""
INNER_ARGUMENTS = {"agenda", "reader", "transport", "ServerSession.link"}


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("mcp_")


def summary(doc):
    return " ".join(inspect.cleandoc(doc or "").split("\n\n")[0].split())


_LAZY = {"Policy": Policy, "EventOptions": EventOptions}
"""The options whose module is imported only for type checkers."""


def parameters(function):
    """Names, kinds and defaults, with `**options` spelt out."""
    shown, owner = [], function.__qualname__.partition(".")[0]
    for each in inspect.signature(function).parameters.values():
        inner = {each.name, f"{owner}.{each.name}"} & INNER_ARGUMENTS and owner != "Timer"
        if each.name == "self" or inner:
            continue
        if each.kind is each.VAR_KEYWORD and "Unpack" in str(each.annotation):
            hint = each.annotation
            hint = eval(hint, inspect.unwrap(function).__globals__, _LAZY) if isinstance(hint, str) else hint
            names = typing.get_args(hint)[0].__annotations__
            shown += [inspect.Parameter(name, each.KEYWORD_ONLY, default=Elided()) for name in names]
            continue
        plain = each.default is each.empty or type(each.default) in (type(None), bool, int, float, str, bytes)
        default = each.default if plain or each.default == () else Elided()
        shown.append(each.replace(annotation=each.empty, default=default))
    return str(inspect.Signature(shown))


class Elided:
    def __repr__(self):
        return "..."


@functools.cache
def attributes(cls):
    """What a class declares or its constructor sets, each with the string that follows it."""
    [node] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    bodies = [node.body, *(each.body for each in node.body if getattr(each, "name", "") == "__init__")]
    found = {}
    for body in bodies:
        for line, after in zip(body, [*body[1:], None], strict=True):
            doc = getattr(after.value, "value", "") if isinstance(after, ast.Expr) else ""
            targets = [line.target] if isinstance(line, ast.AnnAssign) else getattr(line, "targets", [])
            for target in (part for each in targets for part in getattr(each, "elts", [each])):
                name = getattr(target, "id" if body is node.body else "attr", None)
                if name:
                    found[name] = doc if isinstance(doc, str) else ""
    return found


def members(cls):
    """By name: the function, or None for an attribute; and the docstring."""
    found = {}
    for owner in filter(is_ours, reversed(cls.__mro__)):
        found |= {name: (None, doc) for name, doc in attributes(owner).items()}
        for name, value in vars(owner).items():
            if isinstance(value, property | functools.cached_property):
                found[name] = None, value.__doc__
            elif inspect.isfunction(value) or isinstance(value, classmethod | staticmethod):
                found[name] = getattr(cls, name), inspect.getdoc(getattr(cls, name))
    return {name: member for name, member in found.items() if not name.startswith("_")}


def item(name, function, doc):
    return f"`{name}{parameters(function) if function else ''}`{': ' + summary(doc) if doc else ''}"


def awaited(function):
    return "await " * inspect.iscoroutinefunction(function)


def describe_class(name, cls, said):
    """`said` has the members that were described in full, each with its class, so as not to repeat them."""
    known = members(cls)
    bases = (base for base in cls.__mro__[1:] if base in public_classes() or not is_ours(base))
    base = next((base for base in bases if base not in (object, typing.Generic, typing.Protocol)), None)
    if name in ONLY:
        names = ONLY[name].split()
    else:
        inherited = members(base) if base else {}
        made = inspect.isfunction(cls.__init__) and is_ours(cls.__init__) and name not in MADE_BY_THE_LIBRARY
        names = ["()"] * made + [each for each in known if each not in inherited]
    made = "()" in names
    signature = parameters(cls.__init__) if made else ""
    kind = f" (`{base.__name__}`)" if base else ""
    lines = [f"- **`{name}{signature}`**{kind}{': ' + summary(cls.__doc__) if cls.__doc__ else ''}"]
    shown = [field.name for field in attrs.fields(cls) if field.init] if attrs.has(cls) and made else []
    groups = {}
    for each in names[made:]:
        function, doc = known[each]
        text = item(each, function, doc)
        if not function and not doc:
            groups.setdefault("Also", []).extend([text] * (each not in shown))
        elif doc and text in said:
            groups.setdefault(f"As in `{said[text]}`", []).append(f"`{awaited(function)}{each}`")
        else:
            said[text] = name
            lines.append(f"  - {item(awaited(function) + each, function, doc)}")
    return lines + [f"  - {title}: {', '.join(texts)}" for title, texts in groups.items() if texts]


def describe_model(name, cls):
    fields = inspect.signature(cls).parameters
    words = {each.kind: [] for each in fields.values()}
    for each in fields.values():
        words[each.kind] += [each.name + "?" * (each.default is not each.empty)] * (each.name != "extra")
    keywords = words[inspect.Parameter.KEYWORD_ONLY]
    shown = words.get(inspect.Parameter.POSITIONAL_OR_KEYWORD, []) + ["*"] * bool(keywords) + keywords
    others = [each for each in members(cls) if each not in {*fields, *members(models.Model)}]
    return [f"- `{name}({', '.join(shown)})`" + "".join(f", `.{each}`" for each in others)]


def describe_module(path, homes, said):
    module = importlib.import_module(path)
    things = {name: getattr(module, name) for name in module.__all__}
    again = {name: homes[name, id(thing)] for name, thing in things.items() if (name, id(thing)) in homes}
    homes |= {(name, id(thing)): path for name, thing in things.items() if name not in again}
    lines = [f"## `{path}`", "", summary(module.__doc__), ""]
    for home in dict.fromkeys(again.values()):
        lines += [f"As in `{home}`: {', '.join(f'`{name}`' for name in again if again[name] == home)}.", ""]
    for name, thing in things.items():
        if name in again:
            continue
        if thing is Limits:
            names = ", ".join(attrs.fields_dict(Limits))
            lines.append(f"- **`Limits(*, {names})`**: See [Limits](limits.md).")
        elif inspect.isclass(thing) and issubclass(thing, models.Model) and thing is not models.Model:
            lines += describe_model(name, thing)
        elif inspect.isclass(thing):
            lines += describe_class(name, thing, said)
        elif callable(thing) and not typing.get_args(thing):
            lines.append(f"- {item(name, thing, thing.__doc__)}")
        elif typing.get_args(thing):
            known = (each for each in typing.get_args(thing) if each in public_classes() or not is_ours(each))
            choices = (getattr(each, "__name__", repr(each)) for each in known)
            lines.append(f"- `{name}`: {', '.join(f'`{each}`' for each in choices)}")
        else:
            lines.append(f"- `{name}`")
    return "\n".join(lines) + "\n"


@functools.cache
def public_classes():
    modules = [importlib.import_module(path) for path in MODULES]
    return [thing for m in modules for name in m.__all__ if inspect.isclass(thing := getattr(m, name))]


def describe_parts(said):
    lines = [
        "## The parts of a machine",
        "",
        "An [extension](extensions.md) reaches these as attributes of a hub, a session or a call. "
        "Their classes are not public.",
        "",
    ]
    for attribute, cls in PARTS.items():
        lines += [f"- **`{attribute}`**", *describe_class(cls.__name__, cls, said)[1:]]
    return "\n".join(lines) + "\n"


def describe_commands():
    lines = ["## `mcp-sansio`", "", "[Command line](cli.md) explains these.", ""]
    context = click.Context(commands)
    for name in commands.list_commands(context):
        command = commands.get_command(context, name)
        words = [word for word in command.collect_usage_pieces(context) if word != "[OPTIONS]"]
        words += ["/".join(each.opts) for each in command.params if isinstance(each, click.Option)]
        lines.append(f"- `{' '.join([name, *words])}`")
    return "\n".join(lines) + "\n"


def rewritten():
    homes, said = {}, {}
    sections = {path: describe_module(path, homes, said) for path in MODULES}
    in_order = sorted(sections, key=lambda path: not path.startswith("mcp_adapters"))
    head = PAGE.read_text(encoding="utf-8").partition(START)[0]
    return "\n".join([head + START, *map(sections.get, in_order), describe_parts(said), describe_commands()])


if __name__ == "__main__":
    PAGE.write_text(rewritten(), encoding="utf-8")
