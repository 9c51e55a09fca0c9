"""Nothing is loaded before it is used, and the models stand apart from the rest of the core."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

from mcp_core import models

FOLDER = Path(models.__file__).parent


def run(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def loaded_by(statement):
    return set(
        run(
            f"import json, sys, mcp_core\nbefore = set(sys.modules)\n{statement}\n"
            "print(json.dumps(list(set(sys.modules) - before)))"
        )
    )


def test_importing_the_package_defines_nothing():
    loaded = loaded_by("import mcp_core.models")
    assert {name for name in loaded if name.startswith(("mcp_core", "attr", "cattr"))} == {"mcp_core.models"}


def test_a_name_loads_only_its_topic_and_no_hooks():
    loaded = loaded_by("from mcp_core.models import CallToolResult; CallToolResult()")
    assert {
        name.removeprefix("mcp_core.models.") for name in loaded if name.startswith("mcp_core.models.")
    } == {
        "base",
        "common",
        "content",
        "display",
        "paging",
        "tools",
    }
    assert "cattrs" not in loaded


def test_threads_may_race_to_the_first_use():
    program = """
import json, sys, threading
from concurrent.futures import ThreadPoolExecutor
import mcp_core.models as models

sys.setswitchinterval(1e-5)
start = threading.Barrier(8)
def use(name):
    start.wait()
    wire = {"toolUseId": "u", "content": [{"type": "text", "text": "a"}]}
    return getattr(models, name).from_wire(wire).to_wire()["content"]
with ThreadPoolExecutor(8) as pool:
    print(json.dumps(list(pool.map(use, ["CallToolResult", "ToolResultContent"] * 4))))
"""
    assert run(program) == [[{"type": "text", "text": "a"}]] * 8


def test_editors_see_the_same_names_as_the_interpreter():
    tree = ast.parse((FOLDER / "__init__.py").read_text(encoding="utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.level]
    assert {node.module: {each.name for each in node.names} for node in imports} == {
        topic: set(names) for topic, names in models._TOPICS.items()
    }
    assert set(models.__all__) == {each.name for node in imports for each in node.names}
    assert all(hasattr(models, name) and name in dir(models) for name in models.__all__)


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Toool"):
        _ = models.Toool


def imports_of(file):
    package = file.relative_to(FOLDER.parents[1]).parent.parts
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, (*parents, node.module, each.name))) for each in node.names)


def test_the_models_and_the_rest_of_the_core_do_not_import_each_other():
    """Extensions and the vendors' forms hand models to applications, so they stand above both."""
    crossings = [
        (str(file), name)
        for file in FOLDER.parent.rglob("*.py")
        if file.relative_to(FOLDER.parent).parts[0] not in ("extensions", "vendors")
        for name in imports_of(file)
        if name.startswith("mcp_core") and name.startswith("mcp_core.models") != (file.parent == FOLDER)
    ]
    assert crossings == []


def test_no_machine_loads_a_model_through_those_that_stand_above():
    loaded = loaded_by("import mcp_core.gateway, mcp_core.doctor, mcp_core.http; mcp_core.ClientSession")
    assert {name for name in loaded if name.startswith("mcp_core.models.")} == set()
