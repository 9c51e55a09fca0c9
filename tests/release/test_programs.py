"""The programs in the release's docs, run on today's code by the release's own tests of them."""

import re

import pytest

TESTS = {
    "pages": ("tests/docs/test_docs.py", "test_every_block_runs_and_prints_what_the_page_shows", 18),
    "examples": ("tests/docs/test_docs.py", "test_an_example_prints or test_an_example_server", 9),
    "embedding": ("tests/docs/test_embedding.py", "test_the_http_example or test_the_selectors_example", 2),
    "serverless": ("tests/stores/test_serverless.py", "", 3),
}
"""A file of the release, the tests to choose from it, and how many those are."""


@pytest.mark.timeout(600)
@pytest.mark.parametrize("kind", TESTS)
def test_the_programs_of_the_releases_docs_print_the_same(today, kind, tmp_path):
    file, chosen, count = TESTS[kind]
    said = today.run("-m", "pytest", "--quiet", "--basetemp", tmp_path, file, "-k", chosen)
    assert re.search(rf"^{count} passed", said, re.MULTILINE), said
