"""The facade's search: its ranking, its scripts, its views and how it follows changes."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_core import Entry
from mcp_core.gateway import search_terms
from mcp_core.gateway.search_index import ToolIndex
from mcp_core.protocol.lists import TOOLS
from mcp_core.server.registry import Registry


def tool(name, description="", **schema):
    item = {"name": name, "description": description, "inputSchema": {"type": "object", **schema}}
    return Entry("tools", item, checked=False)


def registry_of(tools):
    registry = Registry()
    for entry in tools:
        registry.put(entry)
    return registry


def names(index, query, limit=20, visible=None):
    best, total = index.search(query, limit, visible)
    return [entry.key for entry in best], total


def found(query, *tools):
    return names(ToolIndex(registry_of(tools)), query)[0]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("running", "Runs a job"),
        ("weath", "Tells the weather"),
        ("github", "Reads GitHub"),
        ("server", "getHTTPServer2"),
        ("RESUME", "Writes a résumé"),
        ("strasse", "Findet eine Straße"),
        ("Rechnungen", "Erstellt eine Rechnung"),
        ("дома", "Ищет дом"),
        ("ΚΑΙΡΟΣ", "Πρόγνωση καιρού"),
        ("明天的天气", "查询城市天气预报"),
        ("猫", "搜索猫的图片"),
        ("ﾌｧｲﾙ", "PDFファイルを読む"),
        ("pdf", "PDFファイルを読む"),
        ("날씨", "오늘의 날씨를 알려줍니다"),
        ("อากาศ", "พยากรณ์อากาศวันนี้"),
        ("किताबें", "किताब खोजें"),
        ("طقس", "حالة الطَّقس"),
        ("שלום", "שָׁלוֹם"),
        ("who", "Says who you are"),
    ],
)
def test_a_word_is_found_in_its_other_forms_and_in_any_script(query, text):
    assert found(query, tool("a__x", text), tool("a__y", "Other: 日历 календарь कल")) == ["a__x"]


def test_a_name_counts_for_more_than_a_description_and_that_for_more_than_a_parameter():
    tools = tool("a__x", properties={"invoice": {}}), tool("a__y", "An invoice"), tool("a__z_invoice")
    assert found("invoices", *tools) == ["a__z_invoice", "a__y", "a__x"]


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"zip_code": True}},
        {"properties": {"a": {"description": "A zip", "enum": 7, "properties": []}}},
        {"properties": {"a": {"items": {"anyOf": [{"enum": [1, "zip"]}]}}}},
        {"$defs": {"A": {"properties": {"zipCode": {}}}}},
    ],
)
def test_parameters_are_searched_at_any_depth(schema):
    assert found("zip", tool("a__x", **schema), tool("a__y")) == ["a__x"]


def test_a_rare_word_counts_for_more_and_a_stop_word_for_nothing():
    tools = tool("a__a", "list files"), tool("a__b", "list users"), tool("a__c", "send mail")
    assert found("list the mail", *tools, tool("a__d", "the the")) == ["a__c", "a__a", "a__b"]


@pytest.mark.parametrize("query", ["git__log", " Log "])
def test_a_tools_very_name_puts_it_first(query):
    assert found(query, tool("git__git_log", "git log " * 5), tool("git__log"))[0] == "git__log"


def test_no_words_list_all_and_the_total_ignores_the_limit():
    index = ToolIndex(registry_of(tool(name, "same") for name in "cab"))
    assert names(index, " ?", 2) == names(index, "same", 2) == (["a", "b"], 3)
    assert names(index, "absent") == ([], 0)


def test_only_what_has_changed_is_read_again(monkeypatch):
    registry = registry_of([tool("a", "apple"), tool("b", "berry"), tool("c", "cherry")])
    index, read, weigh = ToolIndex(registry), [], ToolIndex._weigh
    assert names(index, "berry") == (["b"], 1)
    monkeypatch.setattr(ToolIndex, "_weigh", lambda self, entry: read.append(entry.key) or weigh(self, entry))
    registry.put(tool("a", "berry")), registry.remove(TOOLS, "b")
    assert (names(index, "berry"), names(index, "apple"), read) == ((["a"], 1), ([], 0), ["a"])
    registry.remove(TOOLS, "a"), registry.remove(TOOLS, "c")
    assert (names(index, ""), index._weights) == (([], 0), {})


def test_a_huge_tool_is_indexed_by_its_beginning():
    many = {f"p{number}": {} for number in range(5000)}
    huge = tool("a", "early " + "x " * 5000 + "late", properties=many | {"last": {}})
    assert (found("early", huge), found("late last", huge)) == (["a"], [])


def test_without_the_stemmer_a_word_is_still_found_by_its_beginning(monkeypatch):
    monkeypatch.setitem(sys.modules, "snowballstemmer", None)
    monkeypatch.setattr(search_terms, "_stemmer_factory", search_terms._stemmer_factory.__wrapped__)
    assert found("files running", tool("a", "A file"), tool("b", "Runs")) == ["a"]


TEXTS = st.lists(st.sampled_from(["red", "green", "files", "the", "天气", "b"]), max_size=5).map(" ".join)
SOME_TOOLS = st.lists(st.builds(tool, st.sampled_from("abcdef"), TEXTS), max_size=8)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(SOME_TOOLS, SOME_TOOLS, SOME_TOOLS, st.sets(st.sampled_from("abcdef")), TEXTS | st.text())
def test_a_caller_gets_the_answer_of_a_catalog_with_just_what_it_may_see(before, later, own, hidden, query):
    registry = registry_of(before)
    index = ToolIndex(registry)
    index.search(query, 3)
    for entry in later:
        registry.put(entry)
    view = registry.entries[TOOLS] | {entry.key: entry for entry in own[:2]}
    visible = [entry for name, entry in view.items() if name not in hidden]
    assert names(index, query, 3, visible) == names(ToolIndex(registry_of(visible)), query, 3)
