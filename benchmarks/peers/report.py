"""The results as a Markdown table and as an SVG chart."""

from collections.abc import Callable, Iterator
from html import escape
from operator import attrgetter

from benchmarks.peers.harness import Row

_PANELS: dict[str, Callable[[Row], float]] = {
    "Runs a second (more is better)": lambda row: row.runs_per_s,
    "CPU ms a run (less is better)": lambda row: row.cpu_ms,
    "History KB a run (less is better)": lambda row: row.history_bytes / 1000,
}
_ON_TEMPORAL, _IN_PROCESS = ("openai-agents", "pydantic-ai"), ("dbos", "langgraph")
_REGULAR, _EXPRESS = "stategate", "stategate-express"
_OVER_TEMPORAL = "a second, over the better Temporal peer"
_OVER_IN_PROCESS = "a second, over the better of DBOS and LangGraph"
_SPEED = "runs_per_s"
_TARGETS = (
    (f"Refunds {_OVER_TEMPORAL}", "1.6", _REGULAR, "refund", _SPEED, _ON_TEMPORAL),
    (f"Approvals {_OVER_TEMPORAL}", "none", _REGULAR, "approval", _SPEED, _ON_TEMPORAL),
    ("CPU at 100 steps, times less", "2.5", _REGULAR, "steps-100", "cpu_ms", _ON_TEMPORAL),
    (
        "History at 100 steps, times less",
        "20",
        _REGULAR,
        "steps-100",
        "history_bytes",
        _ON_TEMPORAL,
    ),
    (f"Express refunds {_OVER_TEMPORAL}", "3", _EXPRESS, "refund", _SPEED, _ON_TEMPORAL),
    (f"Express approvals {_OVER_TEMPORAL}", "none", _EXPRESS, "approval", _SPEED, _ON_TEMPORAL),
    *(
        (f"Express {runs} {_OVER_IN_PROCESS}", target, _EXPRESS, flow, _SPEED, _IN_PROCESS)
        for runs, flow, target in (
            ("refunds", "refund", "1.2"),
            ("runs of 10 steps", "steps-10", "1.2"),
            ("runs of 100 steps", "steps-100", "1.2"),
            ("approvals", "approval", "none"),
        )
    ),
    (
        f"The regular floor's refunds {_OVER_TEMPORAL}",
        "none",
        "floor-regular",
        "refund",
        _SPEED,
        _ON_TEMPORAL,
    ),
    (
        f"The express floor's refunds {_OVER_IN_PROCESS}",
        "none",
        "floor-express",
        "refund",
        _SPEED,
        _IN_PROCESS,
    ),
    (
        f"The express floor's runs of 10 steps {_OVER_IN_PROCESS}",
        "none",
        "floor-express",
        "steps-10",
        _SPEED,
        _IN_PROCESS,
    ),
)
_MARGIN, _NAMES, _PANEL, _BAR, _LINE = 16, 150, 240, 170, 22
_WIDTH = _NAMES + len(_PANELS) * _PANEL


def table(rows: list[Row]) -> str:
    """Each figure is a median, with the lowest and the highest round's where those differ."""
    lines = [["Flow", "Contender", "Runs/s", "At once", "p50 ms", "CPU ms", "Events", "History KB"]]
    for row in rows:
        events = _cell(row, "events") + (" rows" if row.events_unit == "checkpoint rows" else "")
        speed = [_cell(row, "runs_per_s"), str(row.concurrency), _cell(row, "p50_ms")]
        cost = [_cell(row, "cpu_ms"), events, _cell(row, "history_bytes", 1000)]
        lines.append([row.flow, row.contender, *speed, *cost])
    return markdown(lines)


def ratios(rows: list[Row]) -> str:
    """Each of Stategate's targets that these rows can answer. Empty if they answer none.

    A ratio is of two medians. Its spread is of the same two contenders within each round.
    """
    found = {(row.contender, row.flow): row for row in rows}
    lines = [["Measure", "Target", "Measured"]]
    for measure, target, ours, flow, field, peers in _TARGETS:
        theirs = [found[peer, flow] for peer in peers if (peer, flow) in found]
        if theirs and (own := found.get((ours, flow))):
            theirs.sort(key=attrgetter(field))
            pair = (own, theirs[-1]) if field == _SPEED else (theirs[0], own)
            lines.append([measure, target, _ratio(*pair, field)])
    short, long = (found.get((_REGULAR, flow)) for flow in ("steps-100", "steps-1000"))
    for measure, field in (("CPU", "cpu_ms"), ("History", "history_bytes")):
        if short and long:
            growth = _ratio(long, short, field, 10)
            lines.append([f"{measure} a step, 1,000 steps over 100", "1.2 at most", growth])
    return markdown(lines) if lines[1:] else ""


def _cell(row: Row, field: str, unit: int = 1) -> str:
    return with_spread(getattr(row, field), row.rounds.get(field, []), unit)


def _ratio(above: Row, below: Row, field: str, unit: int = 1) -> str:
    rounds = zip(above.rounds.get(field, []), below.rounds.get(field, []), strict=True)
    middle = getattr(above, field) / getattr(below, field)
    return with_spread(middle, [a / b for a, b in rounds], unit)


def with_spread(middle: float, rounds: list[float], unit: int) -> str:
    shown, low, high = (_figure(x / unit) for x in (middle, min(rounds or [0]), max(rounds or [0])))
    return shown if low == high else f"{shown} ({low} to {high})"


def markdown(lines: list[list[str]]) -> str:
    """A table whose first line is its header."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def chart(rows: list[Row]) -> str:
    """A band of bar charts per flow. Each chart has its own linear scale, from zero."""
    shapes = [
        _text(_NAMES + column * _PANEL, 28, title, bold=True)
        for column, title in enumerate(_PANELS)
    ]
    y = 36
    for flow in dict.fromkeys(row.flow for row in rows):
        band = [row for row in rows if row.flow == flow]
        shapes.extend(_band(band, y))
        y += (len(band) + 1) * _LINE + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y}" width="{_WIDTH}"'
            ' role="img" font-family="system-ui, sans-serif" font-size="13" fill="#1f2933">',
            "<title>Throughput, CPU and history of each contender</title>",
            f'<rect width="{_WIDTH}" height="{y}" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _band(rows: list[Row], top: int) -> Iterator[str]:
    yield f'<path d="M{_MARGIN} {top}H{_WIDTH - _MARGIN}" stroke="#d9dee4"/>'
    yield _text(_MARGIN, top + _LINE, f"{rows[0].flow}, {rows[0].concurrency} at once", bold=True)
    for line, row in enumerate(rows, start=2):
        y = top + line * _LINE
        colour = "#2563eb" if row.contender.startswith("stategate") else "#a7b0bb"
        yield _text(_MARGIN, y, row.contender)
        for column, measure in enumerate(_PANELS.values()):
            x = _NAMES + column * _PANEL
            length = max(1, round(_BAR * measure(row) / max(map(measure, rows))))
            yield f'<rect x="{x}" y="{y - 12}" width="{length}" height="15" fill="{colour}"/>'
            yield _text(x + length + 6, y, _figure(measure(row)))


def _text(x: int, y: int, text: str, *, bold: bool = False) -> str:
    weight = ' font-weight="600"' if bold else ""
    return f'<text x="{x}" y="{y}"{weight}>{escape(text)}</text>'


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
