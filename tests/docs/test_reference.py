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


@pytest.mark.parametrize(
    "path", [*PAGES, *sorted(ROOT.glob("docs/examples/*.py"))], ids=lambda path: path.name
)
def test_the_docs_import_only_public_names(path):
    text = path.read_text(encoding="utf-8")
    for module, names in re.findall(r"^ *from (mcp_[\w.]+) import (\([^)]*\)|[^#\n]*)", text, re.MULTILINE):
        for name in re.findall(r"\w+", names):
            if f"{module}.{name}" not in (*reference.MODULES, *FRAMEWORKS):
                assert module in reference.MODULES and name in importlib.import_module(module).__all__
