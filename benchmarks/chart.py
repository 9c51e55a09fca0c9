"""Results as an SVG: a panel of bars for each work, each on its own scale from zero."""

from html import escape

from .report import figure
from .rounds import RATE

_WIDTH, _LABELS, _BARS, _LINE, _MARGIN = 460, 180, 200, 17, 16
_OURS, _THEIRS = "#1f6fb2", "#a3a9b0"


def draw(results):
    shapes, top = [], _MARGIN
    for first in range(0, len(results), 2):
        pair = results[first : first + 2]
        for column, result in enumerate(pair):
            shapes += _panel(result, _MARGIN + column * _WIDTH, top)
        top += _LINE * (3 + max(len(result.samples) for result in pair))
    size = f'width="{2 * _WIDTH + _MARGIN}" height="{top}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


def _panel(result, left, top):
    work, medians = result.work, {name: result.median(name) for name in result.samples}
    yield _text(left, top + 12, work.title, 'font-weight="bold"')
    better = "more" if work.unit == RATE else "less"
    yield _text(left, top + 27, f"{work.unit}; {better} is better", 'fill="#666"')
    for row, (name, median) in enumerate(medians.items(), 2):
        x, y = left + _LABELS, top + row * _LINE
        length = max(1, round(_BARS * median / max(medians.values())))
        colour = _OURS if name.startswith("ours") else _THEIRS
        yield _text(left, y + 11, name)
        yield f'<rect x="{x}" y="{y}" width="{length}" height="13" fill="{colour}"/>'
        yield _text(x + length + 5, y + 11, figure(median))


def _text(x, y, words, style='fill="#222"'):
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
