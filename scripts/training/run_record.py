"""`run.json`: what a run is, as flat keys, so that resuming can name what has changed."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..datasets.cases import Case
from ..datasets.prepared import case_digest
from ..options import is_wiring, leaves
from ..preparation.plan import Plan, plan_from
from .ranks import world_size

RECORD_FORMAT = 2
"""Format 1 has no `format` key, and holds the plan among its keys."""


def is_place(key: str) -> bool:
    """Where things lie does not change the result; the data's content is compared instead."""
    return key.endswith("_dir") or key in ("bundle", "bundle_root")


def make_record(config: Mapping[str, Any] | None, steps: int, cases: Mapping[str, Sequence[Case]]) -> dict[str, Any]:
    # A run whose CUDA graph fails must be able to go on without one.
    settings = {key: value for key, value in (config or {}).items() if not is_place(key) and key != "cuda_graph"}
    record = {"format": RECORD_FORMAT, "processes": world_size(), "steps in an epoch": steps, **dict(leaves(settings))}
    for role, group in cases.items():
        record |= {f"{role} case {case.get('name', case['image'])}": case_digest(case) for case in group}
    return record


def read_record(path: Path) -> dict[str, Any] | None:
    """None if there is no such file, or it is not ours."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return record if isinstance(record, dict) and "steps in an epoch" in record else None


def differences(recorded: Mapping[str, Any], present: Mapping[str, Any]) -> list[str]:
    keys = list({**recorded, **present})
    if "format" not in recorded:
        keys = [key for key in keys if _is_case(key) or _is_shared_setting(key, recorded, present)]
    found = []
    for key in keys:
        if key not in recorded or key not in present:
            found.append(f"{key} is {'new' if key in present else 'gone'}")
        elif recorded[key] != present[key] and _is_case(key):
            found.append(f"{key} has changed")
        elif recorded[key] != present[key]:
            found.append(f"{key} was {recorded[key]!r} and is {present[key]!r}")
    return found


def _is_case(key: str) -> bool:
    return " case " in key


def _is_shared_setting(key: str, *records: Mapping[str, Any]) -> bool:
    """Another version wired its components otherwise, so only the plain values that both have can be compared."""
    return not key.endswith("_target_") and all(key in record and not is_wiring(record[key]) for record in records)


def plan_in(record: Mapping[str, Any]) -> Plan | None:
    """The plan in a record of format 1, where it shares the prefix of the planner's wiring."""
    tree: dict[str, Any] = {}
    for key, value in record.items():
        if key.startswith("plan#") and key != "plan#_target_" and not (key.count("#") == 1 and is_wiring(value)):
            *parents, last = key.split("#")
            node = tree
            for parent in parents:
                node = node.setdefault(parent, {})
            node[last] = value
    return None if "format" in record else plan_from(_with_lists(tree["plan"]))


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    branches = {key: _with_lists(branch) for key, branch in tree.items()}
    return list(branches.values()) if "0" in branches else branches
