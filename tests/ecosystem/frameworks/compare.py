"""Prints the table in docs/frameworks.md: each framework's stock MCP class against ours, in the same runs."""

import asyncio
import contextlib
import logging
import tempfile
from pathlib import Path

from .scripted import FRAMEWORKS, REVISIONS, LangChain, command

ADA = {"action": "accept", "content": {"name": "Ada"}}

# The server, the model's calls, and whether the run went as it should.
CASES = {
    "Sees a new tool and a new description at the next step": (
        "sdk_server.py",
        ["grow"],
        lambda run, journal: "order" in run.tools[1] and run.tools[1]["count"] == "Count the new stock.",
    ),
    "Completes an elicitation": ("sdk_server.py", ["sign"], lambda run, _: "signed by Ada" in run.texts[0]),
    "Completes sampling": ("sdk_server.py", ["slogan"], lambda run, _: "slogan: Bolts hold." in run.texts[0]),
    "Calls a tool after the server has crashed": (
        "sdk_server.py",
        ["crash", "count"],
        lambda run, _: "40 bolts" in run.texts[1],
    ),
    "Calls a tool that needs a task": (
        "task_server.py",
        ["render"],
        lambda run, _: "rendered as" in run.texts[0],
    ),
    "`tools/list` requests in a run of five calls": (
        "sdk_server.py",
        ["count"] * 5,
        lambda run, journal: journal.read_text().split().count("tools/list"),
    ),
}


def ours(framework, target):
    options = {} if isinstance(framework, LangChain) else {"on_elicit": lambda question: ADA}
    return framework.ours(target, sampling_model=framework.sampling_model("Bolts hold.", []), **options)


async def outcome(framework, stock, revision, case):
    server, steps, judge = case
    with tempfile.TemporaryDirectory() as folder:
        target = command(server, revision, journal := Path(folder, "journal"))
        run = None
        async with contextlib.AsyncExitStack() as stack:
            # Failing to connect is the harness's fault, and must not count against anyone.
            adapter = await stack.enter_async_context(
                framework.stock(target) if stock else ours(framework, target)
            )
            with contextlib.suppress(Exception):
                run = await framework.run(adapter, *steps)
            with contextlib.suppress(Exception):  # A stock class may raise as it leaves a dead server.
                await stack.aclose()
        return run is not None and judge(run, journal)


async def cell(framework, stock, case):
    new, old = await asyncio.gather(*(outcome(framework, stock, revision, case) for revision in REVISIONS))
    if type(new) is not bool or type(old) is not bool:
        return str(new) if new == old else f"{new} in {REVISIONS[0]}, {old} before"
    return {
        (True, True): "Yes",
        (True, False): f"In {REVISIONS[0]}",
        (False, True): f"Before {REVISIONS[0]}",
    }.get((new, old), "No")


async def table():
    rows = [["", *(f"{framework.name}, stock" for framework in FRAMEWORKS), "Ours, in each"]]
    for title, case in CASES.items():
        stock = [await cell(framework, True, case) for framework in FRAMEWORKS]
        own = [await cell(framework, False, case) for framework in FRAMEWORKS]
        rows.append([title, *stock, own[0] if len(set(own)) == 1 else "; ".join(own)])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


if __name__ == "__main__":
    logging.disable()
    print(asyncio.run(table()))
