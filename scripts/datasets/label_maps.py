"""Label maps: what each label value means."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ..errors import Refusal
from .description import Entries, Folders, declared, each_folder, read_json
from .naming import fold

BACKGROUND = "background"
IGNORE = "ignore"
"""nnU-Net's name for the value of voxels that were not drawn."""
NO_STRUCTURE = {BACKGROUND, IGNORE}

type LabelMap = dict[int, str]


def label_names(folder: Folders, override: Mapping[Any, Any] | str | Path | None = None) -> LabelMap | None:
    """Label value to structure name, in class order, from `override` or else `dataset.json`; None if neither says.

    Values may share a name, and the first is the one written back. Those named "background" count as 0, which is
    always background and is not listed. Of several folders, the first to name a structure numbers it.

    Args:
        override: names to a value or a list of values, or a JSON or YAML file of that.
    """
    if isinstance(override, str | Path) and override:
        return _parse(_read_map(Path(override).expanduser()), str(override))
    if override:
        return _parse(override, "--labels")
    names: LabelMap = {}
    for each in each_folder(folder):
        if found := declared(each, "labels"):
            own = _parse(found[1], str(found[0]))
            names = joined(names, own) if names else own
    return names or None


def joined(names: LabelMap, more: LabelMap) -> LabelMap:
    """`names`, and the structures of `more` that it lacks. Each keeps its value if that is free."""
    names = dict(names)
    for value, name in more.items():
        if name.lower() not in NO_STRUCTURE and value_of(name, names) is None:
            names[next(free for free in itertools.count(value) if free not in names)] = name
    return names


def value_of(name: str, names: LabelMap) -> int | None:
    """The first value of the structure so called. "LV blood" is "lv_blood", unless both are there."""
    exact = [value for value, other in names.items() if other == name]
    alike = [value for value, other in names.items() if _plain(other) == _plain(name)]
    return next(iter(exact + alike), None)


def structures_of(names: LabelMap) -> dict[str, list[int]]:
    """The label values of each structure, in class order."""
    structures: dict[str, list[int]] = {}
    for value, name in names.items():
        if value and name not in NO_STRUCTURE:
            structures.setdefault(name, []).append(value)
    return structures


def is_placeholder(name: str) -> bool:
    """Whether this is a name that a tool makes up, such as our `label_2` or Slicer's `Segment_2`."""
    return bool(re.fullmatch(r"(label|segment)[0-9]+", _plain(name)))


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", fold(name))


class _Loader(yaml.SafeLoader):
    """Reads mappings as `Entries`."""


_Loader.add_constructor("tag:yaml.org,2002:map", lambda loader, node: Entries(loader.construct_pairs(node, deep=True)))


def _read_map(path: Path) -> Any:
    try:
        content = read_json(path) if path.suffix.lower() == ".json" else yaml.load(path.read_bytes(), _Loader)
    except (OSError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise Refusal(f"{path}: cannot be read ({cause}). Give --labels a JSON or YAML file, or a mapping.") from None
    return content["labels"] if isinstance(content, dict) and isinstance(content.get("labels"), dict) else content


def _parse(labels: Any, where: str) -> dict[int, str]:
    """Read nnU-Net's `{name: value or values}` or the Decathlon's `{value: name}`."""
    form = 'Write it as {"liver": 1, "kidney": [2, 3]}.'
    if not isinstance(labels, Mapping):
        raise Refusal(f"{where}: the label map is not a mapping. {form}")
    if isinstance(labels, Entries) and labels.repeated:
        raise Refusal(f"{where}: the label map has {labels.repeated[0]!r} twice. Give it once. {form}")
    if all(_value(key) is not None and isinstance(name, str) for key, name in labels.items()):
        entries = [(labels[key], key) for key in sorted(labels, key=lambda key: _value(key) or 0)]
    else:
        entries = list(labels.items())

    names: dict[int, str] = {}
    for written, values in entries:
        name = str(written).strip()
        name = name.lower() if name.lower() in NO_STRUCTURE else name
        for item in values if isinstance(values, list | tuple) else [values]:
            value = _value(item)
            if value is None or not name:
                raise Refusal(f"{where}: {name!r}: {item!r} is not a name with a whole number from 0 up. {form}")
            if value and names.setdefault(value, name) != name:
                raise Refusal(
                    f"{where}: gives the value {value} to both {names[value]} and {name}, and structures cannot "
                    "overlap. Give each value one name, with --labels."
                )
    if set(names.values()) <= NO_STRUCTURE:
        raise Refusal(f"{where}: the label map names no structure, since 0 is always background. {form}")
    return names


def _value(written: Any) -> int | None:
    found = re.fullmatch(r"\s*([0-9]+)(\.0*)?\s*", str(written))
    return int(found[1]) if found else None
