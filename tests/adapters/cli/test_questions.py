import contextlib
import json
import os

import pytest

from mcp_adapters.cli.fields import Field

from .commands import SAMPLE, read_until, run, started
from .sample import LINK


def converse(tool, *turns):
    """Call a tool at a terminal, and type each reply after its prompt. Gives the result and the screen."""
    ours, theirs = os.openpty()
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, ours)
        process = stack.enter_context(started("call", SAMPLE, tool, "--json", stdin=theirs, stderr=theirs))
        os.close(theirs)
        screen = ""
        for prompt, reply in turns:
            screen += read_until(ours, prompt)
            os.write(ours, reply.encode())
        return json.loads(process.stdout.read())["structuredContent"], screen


def test_a_form_takes_every_kind_of_field_and_asks_again_after_a_bad_answer():
    result, screen = converse(
        "form",
        ("Answer?", "\n"),
        ("2 characters): ", "\n"),
        ("is required", "A\n"),
        ("Not accepted", "Ada\n"),
        ("[30]: ", "\n"),
        ("a number", "1.5\n"),
        ("y/n", "n\n"),
        ("2. Large (l)", "2\n"),
        ("commas", "a, 3\n"),
        ("text, optional", "\n"),
        ("Send this?", "y\n"),
    )
    content = {"name": "Ada", "age": 30, "score": 1.5, "sure": False, "size": "l", "tags": ["a", "c"]}
    assert result == {"action": "accept", "content": content}
    assert "sample asks: Who are you?" in screen
    assert "\x1b" not in screen


def test_end_of_input_cancels_the_question():
    assert converse("form", ("Answer?", "\x04"))[0]["action"] == "cancel"


def test_a_url_is_shown_whole_and_needs_an_explicit_yes():
    result, screen = converse("link", ("Go on?", "\n"), ("Go on?", "yes\n"))
    assert result == {"action": "accept"}
    assert LINK in screen
    assert "can imitate" in screen


def test_questions_are_declined_without_a_terminal():
    done = run("call", SAMPLE, "form", "--json", input="yes\nAda\n")
    assert json.loads(done.stdout)["structuredContent"]["action"] == "decline"
    assert "Who are you?" in done.stderr


@pytest.mark.parametrize(
    ("schema", "typed", "value"),
    [
        ({"type": "string", "enum": ["2", "1"]}, "1", "1"),
        ({"type": "string", "enum": ["r", "g"], "enumNames": ["Red", "Green"]}, "Green", "g"),
        ({"type": "array", "items": {"anyOf": [{"const": "x", "title": "Ex"}]}}, "Ex", ["x"]),
        ({"type": "array", "items": {"enum": ["x"]}}, "-", []),
        ({"type": "string"}, '""', ""),
    ],
)
def test_a_field_reads_what_was_typed(schema, typed, value):
    assert Field("field", schema, required=True).read(typed) == value


@pytest.mark.parametrize(
    ("schema", "typed"),
    [({"type": "number"}, "nan"), ({"type": "integer"}, "1.5"), ({"type": "integer", "maximum": 3}, "4")],
)
def test_a_field_refuses_what_does_not_fit(schema, typed):
    with pytest.raises(ValueError, match=r"number|maximum"):
        Field("field", schema, required=True).read(typed)
