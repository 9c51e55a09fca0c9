import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_core.protocol.uri_template import MAX_URI_LENGTH, UriTemplate

from .expansion import expand

VALUES = {
    "word": "tulip",
    "phrase": "Good day!",
    "share": "75%",
    "path": "/usr/lib",
    "blank": "",
    "n": 640,
    "flag": True,
    "city": "Łódź",
    "list": ["a b", "c"],
    "keys": {"k": ";", "e": ""},
    "none": None,
    "nothing": [],
}


@pytest.mark.parametrize(
    ("template", "uri"),
    [
        ("{word}/{phrase}", "tulip/Good%20day%21"),
        ("{share}{+share}", "75%2575%25"),
        ("{path}{+path}", "%2Fusr%2Flib/usr/lib"),
        ("{n,none,blank,flag}", "640,,true"),
        ("x{#phrase,path:4}", "x#Good%20day!,/usr"),
        ("x{#blank}", "x#"),
        ("x{#none}{?nothing}{/missing}", "x"),
        ("{city:2}", "%C5%81%C3%B3"),
        ("{list}|{list*}", "a%20b,c%7Ca%20b,c"),
        ("{keys} {keys*} {+keys*}", "k,%3B,e,%20k=%3B,e=%20k=;,e="),
        ("{.word,n}{.list*}", ".tulip.640.a%20b.c"),
        ("{/word:1,word}{/list}{/list*}", "/t/tulip/a%20b,c/a%20b/c"),
        ("{;n,blank,list}{;list*}{;keys*}", ";n=640;blank;list=a%20b,c;list=a%20b;list=c;k=%3B;e"),
        ("{?n,blank,none}{&list*}{&keys*}", "?n=640&blank=&list=a%20b&list=c&k=%3B&e="),
    ],
)
def test_expansion_follows_level_four(template, uri):
    assert expand(UriTemplate(template), VALUES) == uri


def test_a_prefix_of_a_list_is_refused():
    with pytest.raises(ValueError, match="'list' has a prefix"):
        expand(UriTemplate("{list:1}"), VALUES)


@pytest.mark.parametrize(
    "text",
    ["{", "a}", "{}", "{{a}}", "{a,}", "{a b}", "{=a}", "{a:0}", "{a:10000}", "{a:1*}", "{a..b}", "a\n"],
)
def test_a_malformed_template_is_refused(text):
    with pytest.raises(ValueError, match="Malformed URI template"):
        UriTemplate(text)


def test_a_template_that_would_be_slow_to_match_is_refused():
    assert UriTemplate("{/a}" * 512).match("/1") == {"a": "1"}
    with pytest.raises(ValueError, match="2048 characters, not 2049"):
        UriTemplate("{/a}" * 512 + "/")


def test_variables_are_listed_once_in_order():
    assert UriTemplate("x://{b:1}/{b}{/a*}{?c,d.e}").variables == ("b", "a", "c", "d.e")


@pytest.mark.parametrize(
    ("template", "uri", "values"),
    [
        ("", "", {}),
        ("x://fixed", "x://fixed", {}),
        ("x://fixed", "x://fixed/", None),
        ("x://{a}", "y://1", None),
        ("x://{a}", "x://", None),
        ("x://{a}", "x://1/2", None),
        ("x://{a}", "x://1?q=2", None),
        ("x://{a}", "x://caf%c3%a9%20au+lait", {"a": "café au+lait"}),
        ("x://é/{a}", "x://%c3%a9/é 100%", {"a": "é 100%"}),
        ("x://{a}", "x://%FF", None),
        ("x://{a}", "x://\ud800", None),
        ("x://{a}", "x://%252e%252e", {"a": "%2e%2e"}),
        ("x://{a}0", "x://b%20", None),
        ("x://{a}.json", "x://v1.json.json", {"a": "v1.json"}),
        ("x://{a}{.ext}", "x://v1.2.txt", {"a": "v1.2", "ext": "txt"}),
        ("x://{a}{.ext}", "x://notes", {"a": "notes"}),
        ("x://{a,b}", "x://1,2", {"a": "1", "b": "2"}),
        ("x://{a*}", "x://1,2%2C3", {"a": ["1", "2,3"]}),
        ("x://{+p}/edit", "x://a/edit/b/edit", {"p": "a/edit/b"}),
        ("x://{+p}{/leaf}", "x://a/b/c", {"p": "a/b", "leaf": "c"}),
        ("x://{+p}{?q}{#f}", "x://a/b?q=c/d#e", {"p": "a/b", "q": "c/d", "f": "e"}),
        ("x://r{#a,b}", "x://r,2", None),
        ("x://r{#a,b}", "x://r#1,2", {"a": "1", "b": "2"}),
        ("x://{+p}{#a,b}", "x://1,2", {"p": "1,2"}),
        ("x://r{/a,b}", "x://r/1", {"a": "1"}),
        ("x://r{/p*}", "x://r/a/b%20c", {"p": ["a", "b c"]}),
        ("x://r{/p*}", "x://r", {}),
        ("x://r{?a,b}", "x://r", {}),
        ("x://r{?a,b}", "x://r?", {}),
        ("x://r{?a}{&b}", "x://r?b=2&other=3&a=", {"a": "", "b": "2"}),
        ("x://r{?a}", "x://r?a=1&a=2", None),
        ("x://r{?a*}", "x://r?a=1&a=2", {"a": ["1", "2"]}),
        ("x://r?a={a}{&b,c}", "x://r?a=1&c=3&b=2", {"a": "1", "b": "2", "c": "3"}),
        ("x://{r}{;a,b}/z", "x://r;b=2;a/z", {"r": "r", "a": "", "b": "2"}),
        ("x://{a:2}{b}", "x://%C3%A9bcd", {"a": "éb", "b": "cd"}),
        ("x://{a:2}", "x://abc", None),
        ("x://{a:1}/{a}", "x://t/tulip", {"a": "tulip"}),
        ("x://{a:1}/{a}", "x://r/tulip", None),
        ("x://{a}/{a}", "x://1/2", None),
    ],
)
def test_matching_gives_decoded_values_or_none(template, uri, values):
    assert UriTemplate(template).match(uri) == values


@pytest.mark.parametrize("template", ["x://r/{a}", "x://r{/a}", "x://r/{a*}"])
@pytest.mark.parametrize("value", [".", "..", "%2e%2E", "a%2Fb", "a%5Cb", "a\\b", "a%00", "a\0"])
def test_a_simple_variable_stays_in_its_segment(template, value):
    assert UriTemplate(template).match("x://r/a..b")
    assert UriTemplate(template).match(f"x://r/{value}") is None


@pytest.mark.parametrize("template", ["x://r/{+p}", "x://r{/p*}"])
@pytest.mark.parametrize(
    "value",
    [
        "..",
        "a/../b",
        "a/%2e%2e",
        "a%2F..%2Fb",
        "a\\..\\b",
        "/etc",
        "%2Fetc",
        "\\\\host",
        "C:/a",
        "c%3Aa",
        "1:a",
        "a/%00",
    ],
)
def test_a_path_variable_stays_under_its_root(template, value):
    assert UriTemplate(template).match("x://r/a/..b/.c")
    assert UriTemplate(template).match(f"x://r/{value}") is None


@pytest.mark.parametrize("value", ["../a", "a%00"])
def test_a_query_variable_cannot_climb_either(value):
    assert UriTemplate("x://r{?a}").match(f"x://r?a={value}") is None


def test_an_ambiguous_template_finishes_on_the_longest_uri():
    template = UriTemplate("x://{a}-{b}-{c}-{d}-{e}-{f}!")
    dashes = "x://" + "-" * (MAX_URI_LENGTH - 5)
    assert template.match(dashes + "/") is None
    assert template.match(dashes + "!")["f"] == "-"
    assert template.match(dashes + "-!") is None


segments = st.text(st.characters(codec="utf-8", exclude_characters="/\\\0:"), min_size=1).filter(
    lambda text: text not in (".", "..")
)


@given(st.fixed_dictionaries({"a": segments, "p": st.lists(segments, min_size=1)}, optional={"q": segments}))
def test_matching_undoes_expansion(values):
    template = UriTemplate("x://{a}/in{/p*}{?q}")
    assert template.match(expand(template, values)) == values


@settings(max_examples=4 * settings().max_examples)
@given(st.lists(st.sampled_from(["a", "-", "/", "{}", "{}"]), max_size=5), st.text("a-/", max_size=7))
def test_matching_agrees_with_a_backtracking_search(parts, uri):
    template = "".join(f"{{v{n}}}" if part == "{}" else part for n, part in enumerate(parts))
    pattern = "".join(f"(?P<v{n}>[^/]+)" if part == "{}" else part for n, part in enumerate(parts))
    expected = re.fullmatch(pattern, uri)
    assert UriTemplate(template).match(uri) == (expected and expected.groupdict())
