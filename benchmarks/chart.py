"""The README's charts: a panel of bars for each workload, each on a linear scale of its own."""

from collections.abc import Iterator, Mapping

from benchmarks.harness import ROOT

_PANEL_WIDTH, _TOP = 400, 44
_LABEL_WIDTH, _BAR_LENGTH, _BAR_STEP = 100, 210, 22


def save(name: str, title: str, rates: Mapping[str, Mapping[str, float]]) -> None:
    path = ROOT / "build" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(_draw(title, rates))
    print(f"\nThe chart is in {path.relative_to(ROOT)}.")


def _draw(title: str, rates: Mapping[str, Mapping[str, float]]) -> str:
    panel_height = _BAR_STEP * (max(map(len, rates.values())) + 2)
    width, height = 2 * _PANEL_WIDTH + 20, _TOP + panel_height * -(-len(rates) // 2)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1f2933">',
        f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>',
        f'<text x="20" y="28" font-size="16" font-weight="600">{title}</text>',
    ]
    for number, (workload, readers) in enumerate(rates.items()):
        row, column = divmod(number, 2)
        lines += _panel(workload, readers, 20 + column * _PANEL_WIDTH, _TOP + row * panel_height)
    return "\n".join([*lines, "</svg>\n"])


def _panel(title: str, readers: Mapping[str, float], left: int, top: int) -> Iterator[str]:
    yield f'<text x="{left}" y="{top + 14}" font-weight="600">{title}</text>'
    for number, (reader, rate) in enumerate(readers.items(), start=1):
        x, y = left + _LABEL_WIDTH, top + number * _BAR_STEP
        length = max(1.0, _BAR_LENGTH * rate / max(readers.values()))
        colour = "#2563eb" if number == 1 else "#b6c0cc"
        yield f'<text x="{left}" y="{y + 13}">{reader}</text>'
        yield f'<rect x="{x}" y="{y}" width="{length:.1f}" height="17" rx="2" fill="{colour}"/>'
        yield f'<text x="{x + length + 6:.1f}" y="{y + 13}">{float(f"{rate:.2g}"):,.0f}</text>'
