"""The function of both ventricles, from the volumes of a cine."""

import re
from collections.abc import Iterable
from typing import Any

from .volumes import Volumes

MYOCARDIUM_G_PER_ML = 1.05
# Matched against a name in lower case, without its spaces and punctuation.
LEFT, RIGHT = (f"({side[0]}v|{side}ventricle|{side}ventricular|heartventricle{side})" for side in ("left", "right"))
BLOOD, RV_BLOOD = (re.compile(f"{side}(blood)?(pool|cavity|c|bp|endo|endocardium)?") for side in (LEFT, RIGHT))
MYOCARDIUM = re.compile(f"({LEFT}|heart)?(myo|myocardium)|lvm")

type CardiacFunction = dict[str, Any]
"""The figures that docs/metrics.md defines, each None where it is unknown. Phases count from 0."""

VENTRICLE_KEYS = (
    *("end_diastole_phase", "end_systole_phase", "edv_ml", "esv_ml", "stroke_volume_ml"),
    *("ejection_fraction_percent", "cardiac_output_l_min"),
)


def cardiac_function(
    volumes: Volumes, heart_rate_bpm: float | None = None, body_surface_m2: float | None = None
) -> CardiacFunction | None:
    """The LV's figures, and the RV's under keys that start with `rv_`. Keys that end in `_m2` are indexed.

    None unless the volumes are of a cine with LV blood in every phase. Whether the phases are one heartbeat is for
    the caller to judge.
    """
    left = _ventricle(blood_curve(volumes), heart_rate_bpm)
    if left["edv_ml"] is None:
        return None
    muscle_ml = muscle[left["end_diastole_phase"]] if (muscle := myocardium_curve(volumes)) else 0
    right = _ventricle(rv_blood_curve(volumes), heart_rate_bpm)
    figures = left | {"myocardial_mass_g": MYOCARDIUM_G_PER_ML * muscle_ml or None}
    figures |= {f"rv_{key}": value for key, value in right.items()}
    indexed = {
        f"{key}_m2": value / body_surface_m2 if body_surface_m2 and value is not None else None
        for key, value in figures.items()
        if key.endswith(("_ml", "_g", "_l_min"))
    }
    return figures | {"heart_rate_bpm": heart_rate_bpm, "body_surface_m2": body_surface_m2} | indexed


def _ventricle(blood: list[float], heart_rate_bpm: float | None) -> dict[str, Any]:
    """End-diastole is the phase with the most blood in this ventricle, and end-systole that with the least."""
    # A phase in which the model lost the ventricle would read as an ejection fraction of 100%.
    if len(blood) < 2 or min(blood) <= 0:
        return dict.fromkeys(VENTRICLE_KEYS)
    edv, esv = max(blood), min(blood)
    stroke = edv - esv
    output = stroke * heart_rate_bpm / 1000 if heart_rate_bpm else None
    figures = blood.index(edv), blood.index(esv), edv, esv, stroke, 100 * stroke / edv, output
    return dict(zip(VENTRICLE_KEYS, figures, strict=True))


def blood_curve(volumes: Volumes) -> list[float]:
    """LV blood over the phases; empty for other anatomy or a single phase."""
    return _curve(volumes, BLOOD)


def rv_blood_curve(volumes: Volumes) -> list[float]:
    return _curve(volumes, RV_BLOOD)


def myocardium_curve(volumes: Volumes) -> list[float]:
    return _curve(volumes, MYOCARDIUM)


def find_name(names: Iterable[str], pattern: re.Pattern[str]) -> str | None:
    return next((name for name in names if pattern.fullmatch(re.sub(r"[\W_]", "", name.lower()))), None)


def _curve(volumes: Volumes, pattern: re.Pattern[str]) -> list[float]:
    curve = volumes[name] if (name := find_name(volumes, pattern)) else None
    return curve if isinstance(curve, list) else []
