"""The docs' examples that need a framework, each with a scripted model in place of the one that it names."""

import ast
import asyncio
import inspect
import os
import re
import sys
from pathlib import Path

import pytest

from ...docs.pages import PAGES, ROOT, blocks
from .compare import table
from .scripted import FRAMEWORKS, Script

PAGE = ROOT / "docs" / "frameworks.md"
EXAMPLES = {
    f"{page.name}:{line}": source for page in PAGES for line, source, _ in blocks(page, frameworks=True)
}


@pytest.mark.parametrize("place", EXAMPLES)
def test_an_example_calls_a_tool_that_its_first_call_added(place, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    [framework] = [each for each in FRAMEWORKS if each.ours.__module__ in EXAMPLES[place]]
    prefix = "reports__" * ("ClientGroup" in EXAMPLES[place])
    script = Script([(prefix + name, {"title": "Q3"}) for name in ("publish", "retract")])
    source, named = re.subn(r'"(openai:)?gpt-5"', "scripted", EXAMPLES[place])
    assert named == 1
    code = compile(source, place, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(started := eval(code, {"scripted": framework.model(script)})):
        asyncio.run(started)
    assert script.texts == ["Published Q3.", "Retracted Q3."]


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=lambda framework: framework.ours.__name__)
def test_the_page_names_every_option(framework):
    options = inspect.signature(framework.ours).parameters.keys() - {"target", "options"}
    assert [each for each in options if f"`{each}`" not in PAGE.read_text(encoding="utf-8")] == []


@pytest.mark.timeout(1200)
def test_the_page_shows_the_table_that_the_script_prints():
    assert asyncio.run(table()) in PAGE.read_text(encoding="utf-8")
