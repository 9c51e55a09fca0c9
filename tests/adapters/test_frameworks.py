"""tests/ecosystem has the rest, since it has the frameworks."""

import importlib
import sys

import pytest


@pytest.mark.parametrize(
    ("extra", "package"),
    [("pydantic-ai", "pydantic_ai"), ("openai-agents", "agents"), ("langchain", "langchain")],
)
def test_a_missing_framework_is_named_with_its_extra(extra, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ModuleNotFoundError, match=rf"pip install '\.\[{extra}\]'"):
        importlib.import_module(f"mcp_adapters.frameworks.{extra.replace('-', '_')}")
