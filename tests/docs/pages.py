"""The pages of the docs and their code. As a program, it runs one page and prints each block's output."""

import ast
import asyncio
import contextlib
import inspect
import io
import json
import re
import sys
import types
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)


def blocks(page, *, frameworks=False):
    """Each Python block's line, its code, and the output that the page shows for it.

    Those that need an agent framework come apart, with `frameworks`, and tests/ecosystem runs them.
    """
    text = page.read_text(encoding="utf-8")
    found = (m for m in _BLOCK.finditer(text) if ("mcp_adapters.frameworks" in m[1]) == frameworks)
    return [(text.count("\n", 0, m.start(1)), m[1], m[2] or "") for m in found]


def run(page):
    module = sys.modules["page"] = types.ModuleType("page")
    for line, source, _ in blocks(page):
        code = compile("\n" * line + source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        with contextlib.redirect_stdout(io.StringIO()) as output:
            if inspect.iscoroutine(started := eval(code, vars(module))):
                asyncio.run(started)
        yield output.getvalue()


if __name__ == "__main__":
    print(json.dumps(list(run(Path(sys.argv[1])))))
