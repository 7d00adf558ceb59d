"""A bar chart of speed-ups, as an SVG that reads on light and dark pages."""

from html import escape
from math import ceil

WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 720, 250, 36, 34, 226
COLOURS = ["#1f7ac4", "#e39b2d"]


def draw(title: str, series: dict[str, dict[str, float]]) -> str:
    """`series` gives each legend entry a speed-up for each label."""
    labels = list(next(iter(series.values())))
    highest = 10 * ceil(max(max(bars.values()) for bars in series.values()) / 10)
    step = (WIDTH - LEFT) / len(labels)
    bar = 0.8 * step / len(series)

    def level(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * value / highest

    def text(x: float, y: float, words: str, anchor: str) -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [f"<title>{escape(title)}</title>", text(LEFT, 16, title, "start")]
    for tick in range(0, highest + 1, 10):
        parts.append(f'<path d="M{LEFT} {level(tick):.0f}H{WIDTH}" stroke="#888" stroke-opacity=".3"/>')
        parts.append(text(LEFT - 6, level(tick) + 4, f"{tick}x", "end"))
    parts += [text(LEFT + (at + 0.5) * step, BOTTOM + 16, label, "middle") for at, label in enumerate(labels)]
    for place, ((name, bars), colour) in enumerate(zip(series.items(), COLOURS, strict=False)):
        legend = WIDTH - 70 * (len(series) - place)
        outline = f"M{legend} 6h10v10h-10z"
        for at, label in enumerate(labels):
            outline += f"M{LEFT + (at + 0.1) * step + place * bar:.1f} {BOTTOM}V{level(bars[label]):.1f}"
            outline += f"h{bar:.1f}V{BOTTOM}z"
        parts += [f'<path d="{outline}" fill="{colour}"/>', text(legend + 15, 16, name, "start")]
    style = 'font-family="sans-serif" font-size="12" fill="#777"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])
