"""`list` and `show` for skills and views."""

import json

from tests.adapters.cli import commands
from tests.peers import script

from .folders import URI, main, refunds, write


def run(folder, command, *arguments):
    return commands.run(command, *arguments, "--", *script("our_extended.py", str(folder)))


def of_events(*arguments):
    return commands.run(*arguments, "--revision", "2026-07-28", "--", *script("our_events.py")).stdout


def test_list_has_the_skills_and_show_has_one_in_full_as_plain_text(tmp_path):
    refunds(tmp_path, "kind\x1b[2J")
    assert "Skills (1)" in run(tmp_path, "list").stdout
    shown = run(tmp_path, "show", "refunds").stdout
    assert "logo.png  6 bytes" in shown and "Be kind" in shown and "\x1b" not in shown
    assert json.loads(run(tmp_path, "show", URI, "--json").stdout)["frontmatter"]["name"] == "refunds"


def test_list_has_the_event_types_with_their_arguments():
    listed = of_events("list").partition("Event types (1)")[2]
    assert "tick" in listed and "every?:integer" in listed


def test_show_has_an_event_types_arguments_and_payload():
    before, _, payload = of_events("show", "tick").partition("Payload")
    assert "delivered by push or poll" in before and "every" in before
    assert payload.split()[:2] == ["n", "integer,"]


def test_show_says_that_it_looked_among_the_skills_too(tmp_path):
    assert (
        "no tool or skill refund" in run(write(tmp_path, {"x/SKILL.md": main("x")}), "show", "refund").stderr
    )


def test_a_name_that_two_skills_have_is_refused_with_their_uris(tmp_path):
    done = run(write(tmp_path, {"a/x/SKILL.md": main("x"), "b/x/SKILL.md": main("x")}), "show", "x")
    assert done.returncode == 1 and "skill://b/x/SKILL.md" in done.stderr


def test_show_names_a_tools_view(tmp_path):
    assert "shown with the view ui://view/main.html" in run(tmp_path, "show", "show").stdout
