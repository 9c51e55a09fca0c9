"""Imports run downwards only. Every import counts, also under `TYPE_CHECKING` and inside a function."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import mcp_adapters
import mcp_core
from tests.docs import reference

# A part may import only from the rows above its own.
ROWS = [
    "errors limits principal revisions entropy text version",
    "wire",
    "protocol",
    "actions",
    "machine",
    "client server",
    "bindings",
    "oauth replicas trace",
    "models",
    "extensions",
    "gateway doctor testing",
    "vendors",
]
ROW = {part: number for number, row in enumerate(ROWS) for part in row.split()}
FACES = ("mcp_core", "mcp_core.http")


def modules():
    for package in (mcp_core, mcp_adapters):
        root = Path(package.__file__).parent
        for path in root.rglob("*.py"):
            parts = (package.__name__, *path.relative_to(root).with_suffix("").parts)
            yield ".".join(parts).removesuffix(".__init__"), path


MODULES = dict(modules())


def folder(module):
    return module if MODULES[module].name == "__init__.py" else module.rpartition(".")[0]


def part(module):
    return [*module.split("."), ""][1]


def imports(module, source):
    """Those of our own modules that the source names."""
    tree = ast.parse(source)
    if module == "mcp_core.actions":  # The one exception: it names the handles that actions carry.
        tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING:")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), folder(module))
            if base in MODULES:
                yield from (name if (name := f"{base}.{a.name}") in MODULES else base for a in node.names)


GRAPH = {module: set(imports(module, path.read_text(encoding="utf-8"))) for module, path in MODULES.items()}


def allowed(importer, imported):
    one, other = part(importer), part(imported)
    if importer.startswith("mcp_adapters"):
        if imported.startswith("mcp_core") or one == other:
            return True
        return other != "cli" and not (one == "app" and other in ("aio", "threads", "gateway"))
    if not imported.startswith("mcp_core"):
        return False
    if one == "extensions":
        return imported in (*FACES, "mcp_core.models") or imported.split(".")[:3] == importer.split(".")[:3]
    if importer in FACES or imported in FACES:
        return importer in FACES
    return one == other or ROW[other] < ROW[one] or ROW[other] == ROW[one] == 0


def reachable(module):
    found, todo = set(), [module]
    while todo:
        new = GRAPH[todo.pop()] - found
        found |= new
        todo += new
    return found


def test_every_part_of_the_core_has_a_row():
    assert {part(module) for module in MODULES if module.startswith("mcp_core") and module not in FACES} == {
        *ROW
    }


def test_imports_run_downwards():
    assert sorted(f"{a} imports {b}" for a in GRAPH for b in GRAPH[a] if not allowed(a, b)) == []


def test_no_import_cycle_crosses_a_folder_of_the_core():
    core = [module for module in GRAPH if module.startswith("mcp_core")]
    crossings = [(a, b) for a in core for b in GRAPH[a] if folder(a) != folder(b)]
    assert sorted(f"{a} imports {b}" for a, b in crossings if a in reachable(b)) == []


def test_a_server_does_not_load_the_client_through_a_package():
    assert GRAPH["mcp_core.client"] == GRAPH["mcp_core.server"] == set()


def private_names(source):
    """The names that the source takes from a public module, and that are not in its `__all__`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module in (*FACES, "mcp_core.models"):
            public = importlib.import_module(node.module).__all__
            yield from (alias.name for alias in node.names if alias.name not in public)


def test_an_extension_imports_only_public_names():
    paths = [path for module, path in MODULES.items() if module.startswith("mcp_core.extensions")]
    assert paths and [n for path in paths for n in private_names(path.read_text(encoding="utf-8"))] == []
    assert list(private_names("from mcp_core import Hub, importlib")) == ["importlib"]


CLASSES_OF = {
    "hub": ["Hub"],
    "session": ["ClientSession", "ServerSession"],
    "call": ["Call", "ServerCall"],
    "opened": ["Call"],
    "view": ["View"],
    "entry": ["Entry"],
    **{attribute: [cls.__name__] for attribute, cls in reference.PARTS.items()},
}
"""The extensions name a thing of the core after its class, as in `call.hub.storage`."""


def private_members(source):
    """The members of the core's objects that the source uses, and that docs/reference.md does not promise."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            owner = getattr(node.value, "id", getattr(node.value, "attr", "")).lstrip("_")
            promised = [name for cls in CLASSES_OF.get(owner, ()) for name in reference.ONLY[cls].split()]
            if promised and node.attr not in promised:
                yield f"{owner}.{node.attr}"


def test_an_extension_uses_only_public_members():
    paths = [path for module, path in MODULES.items() if module.startswith("mcp_core.extensions")]
    assert [name for path in paths for name in private_members(path.read_text(encoding="utf-8"))] == []
    source = "self._hub.registry, call.hub.storage.ask, call.hub.storage.settle"
    assert list(private_members(source)) == ["hub.registry", "storage.settle"]


def test_a_server_and_a_client_load_no_extension_until_it_is_used():
    program = (
        "import sys, mcp_adapters as a, mcp_adapters.threads as t\n"
        "server = a.Server('s'); server.add_tool(lambda: '', name='t'); a.Client(server)\n"
        "with t.Client(server) as client: client.call_tool('t')\n"
        "print([name for name in sys.modules if name.startswith(('mcp_core.extensions', 'yaml'))])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("mcp_core.server.hub", "if TYPE_CHECKING:\n    from ..client.call import Call"),
        ("mcp_core.server.hub", "def f():\n    from ..replicas import cluster"),
        ("mcp_core.wire.codec", "import mcp_core.actions"),
        ("mcp_core.actions", "from .server.call import ServerCall"),
        ("mcp_core.gateway.relay", "from .. import Hub"),
        ("mcp_core.extensions.skills.skill", "from ...server.registry import Registry"),
        ("mcp_core.extensions.skills.skill", "from ..apps import views"),
        ("mcp_adapters.app.client", "from ..aio.client import Client"),
        ("mcp_adapters.aio.client", "from ..cli import output"),
    ],
)
def test_each_kind_of_wrong_import_is_caught(module, source):
    [imported] = imports(module, source)
    assert not allowed(module, imported)
