"""Put the table and the chart of the last run in docs/performance.md."""

import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OUTPUT = ROOT / "build" / "bench"
RESULTS, CHART = OUTPUT / "results.md", OUTPUT / "performance.svg"
_PAGE = ROOT / "docs" / "performance.md"
_START, _END = "<!-- results: start -->\n", "<!-- results: end -->\n"


def main():
    if not RESULTS.exists():
        sys.exit("There are no results yet. Run `make bench` first.")
    page = _PAGE.read_text(encoding="utf-8")
    before, after = page[: page.index(_START)], page[page.index(_END) :]
    _PAGE.write_text(f"{before}{_START}\n{RESULTS.read_text(encoding='utf-8')}\n{after}", encoding="utf-8")
    shutil.copy(CHART, _PAGE.parent)


if __name__ == "__main__":
    main()
