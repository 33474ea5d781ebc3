"""`compare`: two sets of scores side by side, as a table in the terminal, a CSV file and a plot."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import Refusal
from ..files import replacing, write_result
from ..metrics.paired import Difference, paired_differences
from .sheets import as_csv
from .tables import HEADINGS, aligned

METRICS = ("dice", "asd_mm", "hd95_mm")
type Scores = dict[tuple[str, str], dict[str, Any]]


def compare_scores(first: Path, second: Path, output_dir: Path) -> list[Difference]:
    a, b = _read_scores(first), _read_scores(second)
    if not (shared := [key for key in a if key in b]):
        raise Refusal(f"{first} and {second} share no case and structure. Score both on the same data set.")
    pairs = {metric: _pairs(a, b, shared, metric) for metric in METRICS}
    if not pairs["dice"]:
        raise Refusal(f"{first} and {second} have no scores to pair, since their labels and masks are empty.")
    differences = [each for metric in METRICS for each in paired_differences(metric, pairs[metric])]

    headings = ["Metric", "Structure", "Cases", "A", "B", "B - A", "95% from", "to"]
    rows = [_row(difference) for difference in differences]
    write_result(output_dir / "differences.csv", as_csv([headings, *rows]))
    _plot(output_dir / "differences.png", [each for each in differences if each.metric == "dice"])
    cells = [
        [f"{cell:.2f}" if isinstance(cell, float) else "" if cell is None else str(cell) for cell in row]
        for row in rows
    ]
    print(f"A: {first}", f"B: {second}", aligned([headings, *cells]), sep="\n")
    if unpaired := sorted({f"{case} ({structure})" for case, structure in a.keys() ^ b.keys()}):
        print(f"{len(unpaired)} scores are in only one of the two and are left out, such as {unpaired[0]}.")
    print("An interval that holds 0 shows no difference. It covers the choice of cases, not the seed of a training.")
    print(f"Plot: {output_dir / 'differences.png'}")
    return differences


def _read_scores(given: Path) -> Scores:
    """Of a run, those on its target if it has any."""
    files = [given, *(given / folder / "scores.json" for folder in (".", "scores/target", "scores/source"))]
    if (file := next(filter(Path.is_file, files), None)) is None:
        raise Refusal(f"{given}: holds no scores. Give a folder that `evaluate` wrote, or a run with a test set.")
    try:
        return {
            (row["case"], row["structure"]): {metric: row[metric] for metric in METRICS}
            for row in json.loads(file.read_bytes())["scores"]
        }
    except (ValueError, KeyError, TypeError):
        raise Refusal(f"{file}: not the scores.json of `protoalign evaluate`.") from None


def _pairs(
    a: Scores, b: Scores, keys: Sequence[tuple[str, str]], metric: str
) -> dict[tuple[str, str], tuple[float, float]]:
    """A structure that is rightly left out has no score. Against a spurious one it counts as perfect."""
    perfect = 100.0 if metric == "dice" else 0.0
    pairs = {key: (a[key][metric], b[key][metric]) for key in keys}
    return {
        key: (perfect if first is None else first, perfect if second is None else second)
        for key, (first, second) in pairs.items()
        if (first, second) != (None, None)
    }


def _row(each: Difference) -> list[Any]:
    figures = [each.first, each.second, each.mean, *(each.interval or (None, None))]
    return [HEADINGS[each.metric], each.structure or "Mean", len(each.by_case), *figures]


def _plot(path: Path, differences: Sequence[Difference]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.4 + 0.5 * len(differences)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color="0.6", linewidth=1)
    for position, each in enumerate(differences):
        by_case = [second - first for first, second in each.by_case.values()]
        axes.plot(by_case, [position + 0.2] * len(by_case), ".", color="#5b8fbf", alpha=0.6)
        axes.plot(each.interval or [each.mean] * 2, [position] * 2, "k-", [each.mean], [position], "ko")
    axes.set_yticks(range(len(differences)), [each.structure or "Mean" for each in differences], parse_math=False)
    axes.set(xlabel="Dice of B less that of A, in points", ylim=(len(differences) - 0.4, -0.5))
    axes.set_title("The mean with its 95% interval, and a dot for each case", fontsize=10)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
