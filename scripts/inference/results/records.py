"""`results.json`: a record for each input ever segmented into a folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...files import as_json, write_json, write_result
from ...preparation.plan import Plan
from ...scans.scan import Array

type Record = dict[str, Any]

NO_RESULT = dict.fromkeys(("mask", "message", "volumes_ml", "cardiac_function", "reliability", "report", "dicom_seg"))
FIELDS = {"input", "status", "warnings", *NO_RESULT}
"""What the records of every release have."""


def new_record(given: str) -> Record:
    return {"input": given, "status": "ok", **NO_RESULT, "warnings": [], "input_path": str(Path(given).absolute())}


def read_records(path: Path) -> list[Record] | None:
    """None if there is no such file, or it is another program's."""
    try:
        records = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    is_ours = isinstance(records, list) and all(isinstance(row, dict) and row.keys() >= FIELDS for row in records)
    return records if is_ours else None


def add_record(path: Path, record: Record) -> None:
    """The caller holds the folder's lock."""
    if (earlier := read_records(path)) is None:
        write_result(path, as_json([record]))
    else:
        write_json(path, merged(earlier, record))


def update_record(path: Path, record: Record) -> None:
    """Replace the record of the same mask where it stands. The caller holds the folder's lock."""
    write_json(path, [record if mask_name(row) == mask_name(record) else row for row in read_records(path) or []])


def merged(records: list[Record], new: Record) -> list[Record]:
    """The new record comes last, in place of that of the same mask and of any refusal of the same input.

    A refusal never displaces a result, since its cause may be a mistyped option. It is noted in that result.
    """
    same_input = [row for row in records if input_of(row) == input_of(new)]
    if not new["mask"] and (results := [row for row in same_input if row["mask"]]):
        warnings = dict.fromkeys([*results[-1]["warnings"], f"A later attempt was refused: {new['message']}"])
        return [row | {"warnings": list(warnings)} if row is results[-1] else row for row in records]

    def is_outdated(row: Record) -> bool:
        return mask_name(row) == mask_name(new) if row["mask"] else row in same_input

    return [*(row for row in records if not is_outdated(row)), new]


def input_of(record: Record) -> Path:
    """Release 0.1.0 noted only the path as given."""
    return Path(record.get("input_path") or record["input"]).resolve()


def mask_name(record: Record) -> str:
    """Without its folder, which may have been moved since."""
    return Path(record["mask"] or "").name


def moved_to(record: Record, folder: Path) -> Record:
    """With the paths that its files have in this folder."""
    fields = [field for field in ("mask", "report", "dicom_seg", "dicom_sr", "probabilities") if record.get(field)]
    moved: Record = {field: str(folder / Path(record[field]).name) for field in fields}
    if "dicom_segs" in record:
        moved["dicom_segs"] = [str(folder / Path(file).name) for file in record["dicom_segs"]]
    return record | moved


def labels_of(plan: Plan) -> dict[str, int]:
    return {structure.name: structure.values[0] for structure in plan.structures}


def label_values(classes: Array, labels: Mapping[str, int]) -> Array:
    """Class indices as the values of a record's `labels`."""
    values = [0, *labels.values()]
    return classes if values == list(range(len(values))) else np.array(values, np.min_scalar_type(max(values)))[classes]


def summary(record: Record) -> str:
    """For the terminal."""
    if record["status"] == "refused":
        lines = [f"refused  {record['message']}"]
    else:
        edited = " (edited)" if record.get("edited") else ""
        lines = [f"{record['reliability']['flag']:<8} {record['input']} -> {record['mask']}{edited}"]
        lines += [f"         reason: {reason}" for reason in record["reliability"]["reasons"]]
        lines += [f"         warning: {warning}" for warning in record["warnings"]]
    return "\n".join(lines).encode(errors="backslashreplace").decode()  # a file name need not be valid Unicode
