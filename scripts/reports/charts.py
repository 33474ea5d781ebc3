"""The geometry of a line chart, which templates/parts.html draws as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..scans.colours import colour

type Point = tuple[float, float]


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    runs: list[list[Point]]


@dataclass(frozen=True)
class Chart:
    """Positions are percentages of the plot's width and height, from its top left corner.

    Attributes:
        x_ticks, y_ticks: (position, label).
        spans: (start, stop, label) of shaded stretches; one of no width is a marker.
    """

    title: str
    x_label: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    spans: list[tuple[float, float, str]]


def line_chart(
    title: str,
    x_label: str,
    curves: Mapping[str, Sequence[Point]],
    spans: Sequence[tuple[float, float, str]] = (),
    y_holds: Sequence[float] = (),
) -> Chart:
    """Lay out curves of (x, y) points. A y that is not finite leaves a gap; the y axis also reaches `y_holds`."""
    points = [point for curve in curves.values() for point in curve]
    left, right = _range([*(x for x, _ in points), *(x for span in spans for x in span[:2])])
    y_values = _ticks(*_range([*(y for _, y in points if math.isfinite(y)), *y_holds]))

    def across(x: float) -> float:
        return round(100 * (x - left) / (right - left), 2)

    def down(y: float) -> float:
        return round(100 * (y_values[-1] - y) / (y_values[-1] - y_values[0]), 2)

    lines = []
    for index, (name, curve) in enumerate(curves.items()):
        runs: list[list[Point]] = [[]]
        for x, y in curve:
            if math.isfinite(y):
                runs[-1].append((across(x), down(y)))
            else:
                runs.append([])
        lines.append(Line(name, colour(index), [run for run in runs if run]))
    return Chart(
        title,
        x_label,
        lines,
        x_ticks=[(across(x), f"{x:g}") for x in _ticks(left, right) if left <= x <= right and x == round(x)],
        y_ticks=[(down(y), f"{y:g}") for y in y_values],
        spans=[(across(start), across(stop), label) for start, stop, label in spans],
    )


def _range(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values, default=0), max(values, default=0)
    return (low, high) if not math.isclose(low, high, rel_tol=1e-4) else (low, low + (abs(low) or 1))


def _ticks(low: float, high: float) -> list[float]:
    """Round values that reach over the range in about five steps."""
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5.001 >= high - low)
    return (step * np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)).tolist()
