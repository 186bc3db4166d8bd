"""Markdown tables of results."""

from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table, with each value formatted by `format_cell`."""
    lines = [
        header,
        ["---"] * len(header),
        *([format_cell(value) for value in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def format_cell(value: object) -> str:
    """Format a number to about three significant digits, a bool as yes or no, None as blank."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:#.3g}"
    return str(value)


MeasurementRow = tuple[str, str]


def format_measurement(label: str, value: float, unit: str = "") -> MeasurementRow:
    """Return a row for `format_measurement_table`. `unit` is appended, as in " GB"."""
    return label, format_cell(float(value)) + unit


def format_measurement_table(rows: Iterable[MeasurementRow]) -> str:
    """Return a two-column Markdown table of labelled measurements."""
    return format_table(("Case", "Measured"), rows)
