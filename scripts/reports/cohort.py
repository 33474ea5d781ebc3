"""All the records of a folder, as `results.csv` for a spreadsheet and as `index.html`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..files import write_result
from ..metrics.wall import RINGS
from .pages import write_page
from .sheets import Cell, as_csv

type Record = Mapping[str, Any]

CARDIAC_HEADINGS = {
    "edv_ml": "LV EDV (mL)",
    "esv_ml": "LV ESV (mL)",
    "ejection_fraction_percent": "LV EF (%)",
    "myocardial_mass_g": "LV mass (g)",
    "rv_edv_ml": "RV EDV (mL)",
    "rv_esv_ml": "RV ESV (mL)",
    "rv_ejection_fraction_percent": "RV EF (%)",
}


def write_cohort(folder: Path, records: Sequence[Record]) -> None:
    records = sorted(records, key=_name)
    rows = [_facts(record) | _figures(record) | _remarks(record) for record in records]
    groups = [_columns([part(record) for record in records]) for part in (_facts, _figures, _remarks)]
    columns = [column for group in groups for column in group]
    write_result(folder / "results.csv", as_csv([columns, *([row.get(column) for column in columns] for row in rows)]))

    entries = [
        _facts(record) | _remarks(record) | {"link": _link(record), "figures": _headline(record)}
        for record in sorted(records, key=_urgency)
    ]
    headings = _columns([_headline(record) for record in records])
    write_page(folder / "index.html", "cohort.html", title=folder.name, entries=entries, headings=headings)


def _name(record: Record) -> str:
    return Path(record["mask"]).name.removesuffix("_mask.nii.gz") if record["mask"] else Path(record["input"]).name


def _link(record: Record) -> str | None:
    """Relative, so that the folder can be moved."""
    return record["report"] and quote(os.fsencode(Path(record["report"]).name))


def _urgency(record: Record) -> tuple[int, bool, float]:
    """Flagged scans, the least sure first and the corrected last; then the refused; then the rest."""
    if not record["mask"]:
        return 1, False, 0
    judged = record["reliability"]
    if judged["flag"] == "ok":
        return 2, False, 0
    return 0, record.get("edited", False), judged["confidence"] * judged["agreement"]


def _columns(rows: Sequence[Mapping[str, Cell]]) -> list[str]:
    """Those that any row fills."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return [key for key in keys if any(row.get(key) is not None for row in rows)]


def _facts(record: Record) -> dict[str, Cell]:
    return {
        "name": _name(record),
        "input": record["input"],
        "status": record["status"],
        "flag": record["reliability"]["flag"] if record["mask"] else "refused",
        "edited": "yes" if record.get("edited") else "no",
    }


def _remarks(record: Record) -> dict[str, Cell]:
    return {
        "message": record["message"] or "",
        "warnings": " ".join(record["warnings"]),
        "model": f"{record['model_name']} {record['model_version']}" if "model_name" in record else "",
        "mask": Path(record["mask"] or "").name,
        "report": Path(record["report"] or "").name,
    }


def _figures(record: Record) -> dict[str, Cell]:
    function, figures = record["cardiac_function"] or {}, {}
    for key, value in function.items():
        if key.endswith("_phase"):
            figures[f"{key}_from_1"] = None if value is None else value + 1
        else:
            figures[key] = value
    for name, volume in (record["volumes_ml"] or {}).items():
        if not isinstance(volume, list):
            figures[f"volume_{name}_ml"] = volume
        elif function:
            figures[f"volume_{name}_ed_ml"] = volume[function["end_diastole_phase"]]
            figures[f"volume_{name}_es_ml"] = volume[function["end_systole_phase"]]
        else:
            figures |= {f"volume_{name}_min_ml": min(volume), f"volume_{name}_max_ml": max(volume)}
    if wall := record.get("wall_thickness"):
        figures |= {f"wall_{ring}_mm": mean for ring, mean in zip(RINGS, wall["rings_mm"], strict=True)}
        figures |= {f"wall_aha{number}_mm": mean for number, mean in enumerate(wall["segments_mm"] or [], 1)}
    return figures


def _headline(record: Record) -> dict[str, Cell]:
    """The few figures that the page has room for."""
    if function := record["cardiac_function"]:
        return {heading: f"{function[key]:.1f}" for key, heading in CARDIAC_HEADINGS.items() if function.get(key)}
    codes, figures = record.get("codes", {}), dict[str, Cell]()
    for name, volume in (record["volumes_ml"] or {}).items():
        text = f"{min(volume):.1f} – {max(volume):.1f}" if isinstance(volume, list) else f"{volume:.1f}"
        figures[f"{codes[name][2] if name in codes else name} (mL)"] = text
    return figures
