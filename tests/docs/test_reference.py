import ast
import importlib
import re

import pytest

from mcp_adapters import BlockingContext, Client, Context, threads

from . import reference
from .pages import PAGES, ROOT


def test_the_public_api_is_what_the_reference_says():
    """If this fails, the API has changed. Add to it freely, but take nothing away from a release."""
    assert reference.PAGE.read_text(encoding="utf-8") == reference.rewritten()


@pytest.mark.parametrize(("one", "other"), [(Client, threads.Client), (Context, BlockingContext)])
def test_the_blocking_form_has_the_same_members_and_arguments(one, other):
    def outline(cls):
        members = {**reference.members(cls), "__init__": (cls.__init__, "")}
        return {name: function and reference.parameters(function) for name, (function, _) in members.items()}

    assert outline(one) == outline(other)


# Public too, but only tests/ecosystem can import them.
FRAMEWORKS = [
    "mcp_adapters.frameworks.pydantic_ai.McpToolset",
    "mcp_adapters.frameworks.openai_agents.McpServer",
    "mcp_adapters.frameworks.langchain.McpMiddleware",
]


@pytest.mark.parametrize("path", FRAMEWORKS)
def test_the_reference_has_the_signature_of_each_framework_adapter(path):
    module, _, name = path.rpartition(".")
    source = (ROOT / "adapters" / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")
    [cls] = [node for node in ast.parse(source).body if getattr(node, "name", "") == name]
    [arguments] = [node.args for node in cls.body if getattr(node, "name", "") == "__init__"]
    del arguments.args[0]
    for each in (*arguments.args, *arguments.kwonlyargs, arguments.kwarg):
        each.annotation = None
    assert f"`{path}({ast.unparse(arguments)})`" in reference.PAGE.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "path", [*PAGES, *sorted(ROOT.glob("docs/examples/*.py"))], ids=lambda path: path.name
)
def test_the_docs_import_only_public_names(path):
    text = path.read_text(encoding="utf-8")
    for module, names in re.findall(r"^ *from (mcp_[\w.]+) import (\([^)]*\)|[^#\n]*)", text, re.MULTILINE):
        for name in re.findall(r"\w+", names):
            if f"{module}.{name}" not in (*reference.MODULES, *FRAMEWORKS):
                assert module in reference.MODULES and name in importlib.import_module(module).__all__
