"""Whether a run can be trusted, judged with no label of the unlabelled target.

Confidence and agreement both rise while a model learns a mistake, so masks are also held against the labels' shapes.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from ..preparation.plan import Plan
from .shapes import Shapes

LEAST_DICE = 0.78
MOST_VOLUME_RATIO = 2.0
"""Between median volumes. Two hospitals' patients, and ways of drawing, can differ by more than half."""
LEAST_COMPACTNESS_RATIO = 0.88
MOST_LOST = 0.25
"""The share of the target's scans that may lack a structure, beyond that of the labels."""
MOST_FLAGGED = 0.5

type Signals = Mapping[str, Any]


def judge_run(
    before: Signals | None, after: Signals, label_shapes: Shapes | None, plan: Plan, collapse: str
) -> dict[str, Any]:
    """The content of `verdict.json`. docs/training.md describes the signals."""
    reasons = [collapse] if collapse else []
    for signal, scans in (("source_dice", "its own source"), ("labelled_dice", "the labelled scans")):
        if after.get(signal, 1) < LEAST_DICE:
            reasons.append(f"The model scores only {100 * after[signal]:.0f} Dice on {scans}.")
    if "target_shapes" in after:
        reasons += (
            _unlike(after["target_shapes"], label_shapes)
            if label_shapes
            else _implausible(after["target_shapes"], plan)
        )
    if after.get("flagged", 0) > MOST_FLAGGED:
        reasons.append(f"{after['flagged']:.0%} of the target's scans are flagged for review.")
    signals = {"before": before, "after": after, "label_shapes": label_shapes}
    return {"verdict": "review" if reasons else "ok", "reasons": reasons, "signals": signals}


def _unlike(target: Shapes, labels: Shapes) -> Iterator[str]:
    for name, shape in target.items():
        label = labels[name]
        found, volume = shape["found"], shape["volume_ml"]
        if label["found"] - found > MOST_LOST:
            yield f"{name} is found in {found:.0%} of the target's scans, and in {label['found']:.0%} of the labels."
        elif found and label["found"]:
            if not 1 / MOST_VOLUME_RATIO <= volume / label["volume_ml"] <= MOST_VOLUME_RATIO:
                yield f"{name} measures {volume:g} mL in the target, and {label['volume_ml']:g} mL in the labels."
            if shape["compactness"] < LEAST_COMPACTNESS_RATIO * label["compactness"]:
                yield f"{name} is thinner or more ragged in the target than in the labels."


def _implausible(target: Shapes, plan: Plan) -> Iterator[str]:
    """For a parent that does not carry its labels' shapes, the plan's far wider limits."""
    for structure in plan.structures:
        found, volume = target[structure.name]["found"], target[structure.name]["volume_ml"]
        least, most = structure.volume_ml
        if least and found < 1 - MOST_LOST:
            yield f"{structure.name} is found in only {found:.0%} of the target's scans."
        elif not least <= volume <= most:
            yield f"{structure.name} measures {volume:g} mL in the target, where {least:g} to {most:g} mL is plausible."


def describe(verdict: Mapping[str, Any]) -> str:
    return "\n".join([f"Verdict: {verdict['verdict']}", *(f"  - {reason}" for reason in verdict["reasons"])])
