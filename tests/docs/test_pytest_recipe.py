from .pages import ROOT, blocks
from .test_docs import python


def test_the_recipe_passes_under_pytest(tmp_path):
    _, source, _ = blocks(ROOT / "docs" / "testing.md")[0]
    (tmp_path / "test_sums.py").write_text(source)
    assert "2 passed" in python("-m", "pytest", "-q", "--rootdir", tmp_path, tmp_path / "test_sums.py")
