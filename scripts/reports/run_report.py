"""The page for one training run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from ..scans.scan import Array, Scan
from .charts import Chart, line_chart
from .pages import write_page
from .pictures import Picture, overlays
from .tables import ScoreTable

type Epoch = Mapping[str, float | str]


@dataclass(frozen=True)
class Comparison:
    """The same slices of one scan under several masks; made by `compare`."""

    name: str
    structures: tuple[str, ...]
    rows: dict[str, list[Picture]]


@dataclass(frozen=True)
class ReviewRow:
    """A target scan with its reliability flag, "ok" or "review"."""

    name: str
    flag: str
    reasons: Sequence[str]


def compare(name: str, scan: Scan, masks: Mapping[str, Array], structures: Sequence[str]) -> Comparison:
    """Draw at once, so that no volume is kept. The slices run through the last mask, so put the best one last."""
    return Comparison(name, tuple(structures), dict(zip(masks, overlays(scan, list(masks.values())), strict=True)))


def write_run_report(
    path: Path,
    *,
    title: str,
    synthetic: bool,
    verdict: Mapping[str, Any],
    facts: Mapping[str, str],
    notes: Sequence[str],
    history: Sequence[Epoch],
    tables: Mapping[str, ScoreTable],
    comparisons: Sequence[Comparison],
    review: Sequence[ReviewRow],
) -> None:
    """Write one self-contained page.

    Args:
        synthetic: the data is the phantom, which the page then says beside every figure.
        verdict: with the keys `verdict` and `reasons`.
        history: a row an epoch, with `epoch`, `stage`, `learning_rate`, any `loss/<objective>` and any
            `signal/<name>`, which lies between 0 and 1.
        tables: by caption.
        review: those most in need of a look first.
    """
    stages = []
    for stage, rows in groupby(history, key=lambda row: row["stage"]):
        epochs = [int(_number(row, "epoch")) for row in rows]
        stages.append((str(stage), epochs[0], epochs[-1]))
    write_page(
        path,
        "run.html",
        title=title,
        synthetic=synthetic,
        verdict=verdict,
        facts=facts,
        notes=notes,
        stages=stages,
        charts=_charts(history, stages),
        tables=tables,
        comparisons=comparisons,
        review=review,
    )


def _charts(history: Sequence[Epoch], stages: Sequence[tuple[str, int, int]]) -> list[Chart]:
    """The signals together, then each loss on a scale of its own, then the learning rate."""
    spans = [(first - 0.5, last + 0.5, str(number)) for number, (_, first, last) in enumerate(stages, start=1)]
    keys = dict.fromkeys(key for row in history for key in row if math.isfinite(_number(row, key)))
    curves = {key: [(_number(row, "epoch"), _number(row, key)) for row in history] for key in keys}
    # Signals are measured now and then, so their points are joined; a loss breaks off where no stage uses it.
    signals = {
        key.removeprefix("signal/").replace("_", " "): [point for point in curve if math.isfinite(point[1])]
        for key, curve in curves.items()
        if key.startswith("signal/")
    }
    charts = [line_chart("Signals", "Epoch", signals, spans, y_holds=[0, 1])] if signals else []
    for key, curve in curves.items():
        if key.startswith("loss/"):
            charts.append(line_chart(f"Loss: {key.removeprefix('loss/')}", "Epoch", {"": curve}, spans))
    if "learning_rate" in curves:
        charts.append(line_chart("Learning rate", "Epoch", {"": curves["learning_rate"]}, spans, y_holds=[0]))
    return charts


def _number(row: Epoch, key: str) -> float:
    value = row.get(key)
    return math.nan if value is None or isinstance(value, str) else float(value)
