"""Images meet their labels by name, never by position."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..scans.paths import is_scan_file
from .naming import Entry, fold

type Key = tuple[str, ...]

# More files than this that differ only in their last four digits are numbered cases, not channels.
_MOST_CHANNELS = 8
ONE_CHANNEL = "a model takes one channel. Keep only the channel that you want."


class Pair(NamedTuple):
    """A case as a layout gives it. `problem` is a fault to report; a label with no image stands in `image`.

    A label of several files has them as `parts`, and their folder as `label`.
    """

    image: Path
    name: str
    label: Path | None = None
    problem: str | None = None
    parts: tuple[Path, ...] = ()


def pair(images: list[Entry], labels: list[Entry]) -> list[Pair]:
    """Pair the entries of one split. An image that no label names comes back without one."""
    by_key: dict[Key, list[Entry]] = defaultdict(list)
    for label in labels:
        by_key[label.key].append(label)
    images, pairs = _without_channels(images, set(by_key))
    matches = _match(images, by_key)

    claims: dict[Path, list[Entry]] = defaultdict(list)
    for image in images:
        for label in matches[image]:
            claims[label.path].append(image)
    # Once some label has a file for each structure, a folder with a single file is such a label too.
    by_structure = any(len(found) > 1 and _are_structures(found, image) for image, found in matches.items())
    for image in images:
        # A DICOM SEG beside another label is only its export.
        found = [label for label in matches[image] if is_scan_file(label.path)] or matches[image]
        several_segs = len(found) > 1 and not is_scan_file(found[0].path)
        in_parts = several_segs or (by_structure and _are_structures(found, image))
        if len(found) > 1 and not in_parts:
            fault = f"has several labels ({_names(found)}). Keep one, or list the pairs in a datalist."
        elif found and len(claims[found[0].path]) > 1:
            rivals = _names([other for other in claims[found[0].path] if other != image])
            fault = f"shares the label {found[0].path} with {rivals}. Keep one, or list the pairs in a datalist."
        else:
            pairs.append(_paired(image, tuple(label.path for label in found), in_parts))
            continue
        pairs.append(Pair(image.path, _name(image), problem=f"{image.path}: {fault}"))

    fault = "is a label, but no image has its name. Rename it after its image, or remove it."
    pairs += [Pair(e.path, _name(e), problem=f"{e.path}: {fault}") for e in labels if e.path not in claims]
    return pairs


def _paired(image: Entry, files: tuple[Path, ...], in_parts: bool) -> Pair:
    if in_parts:
        return Pair(image.path, _name(image), Path(os.path.commonpath([file.parent for file in files])), parts=files)
    return Pair(image.path, _name(image), files[0] if files else None)


def _are_structures(labels: list[Entry], image: Entry) -> bool:
    """Whether the files have a folder to themselves, and each a name of its own."""
    folders, keys = {label.path.parent for label in labels}, {label.key for label in labels}
    return len(folders) == 1 and image.path.parent not in folders and len(keys - {image.key}) == len(labels)


def _match(images: list[Entry], by_key: dict[Key, list[Entry]]) -> dict[Entry, list[Entry]]:
    """Each image's labels: those of its own name, or else where one of the two is named only by a folder.

    So `p1/ct` goes with `p1/label` or `p1/p1_seg`, and `p1/image` with `p1/heart_mask`. A patient's only
    image also goes with the folder beside it, such as `p1/segmentations`.
    """
    taken = {image.key for image in images}
    of_folder: dict[Key, list[Entry]] = defaultdict(list)
    in_folder: dict[Key, list[Entry]] = defaultdict(list)
    for key, labels in by_key.items():
        if key not in taken:
            of_folder[_short(key)] += labels
            in_folder[key[:-1]] += labels
    crowd = Counter(image.key[:-1] for image in images)

    def beside(image: Entry) -> list[Entry]:
        labels = in_folder[image.key[:-1]] if len(image.key) > 1 and crowd[image.key[:-1]] == 1 else []
        return [label for label in labels if label.path.parent.parent == image.path.parent]

    return {
        image: by_key.get(image.key)
        or of_folder.get(_short(image.key))
        or (of_folder.get(image.key[:-1]) if len(image.key) > 1 else None)
        or (in_folder.get(_short(image.key)) if image.key else None)
        or beside(image)
        for image in images
    }


def _without_channels(images: list[Entry], label_keys: set[Key]) -> tuple[list[Entry], list[Pair]]:
    """Drop nnU-Net's `_0000` from names, and set further channels apart as faults.

    `heart_0000`, `heart_0001` and so on may also be numbered cases. They are channels only where the name before
    the number is a case's: it ends in a digit, or another name has a `_0000` too.
    """
    groups: dict[Key, dict[Entry, int]] = defaultdict(dict)
    for image in images:
        if image.key and image.key not in label_keys and (found := re.fullmatch(r"(.+)_(\d{4})", image.key[-1])):
            groups[(*image.key[:-1], found[1])][image] = int(found[2])
    groups = {base: files for base, files in groups.items() if 0 in files.values() and len(files) <= _MOST_CHANNELS}
    channels: dict[Entry, int] = {}
    for base, files in groups.items():
        if len(files) == 1 or len(groups) > 1 or base[-1][-1].isdigit() or base in label_keys:
            channels |= files

    kept, faults = [], []
    for image in images:
        if image not in channels:
            kept.append(image)
        elif channels[image] == 0:
            kept.append(replace(image, parts=(*image.parts[:-1], image.parts[-1].removesuffix("_0000"))))
        else:
            problem = f"{image.path}: is a further channel of its case, and {ONE_CHANNEL}"
            faults.append(Pair(image.path, _name(image), problem=problem))
    return kept, faults


def _short(key: Key) -> Key:
    """`p1/p1` says no more than `p1`."""
    return key[:-1] if len(key) > 1 and key[-1] == key[-2] else key


def _name(entry: Entry) -> str:
    """The parts joined, less any folder whose name the next part repeats."""
    following = (*entry.parts[1:], "")
    parts = [part for part, inner in zip(entry.parts, following, strict=False) if fold(part) not in fold(inner)]
    return "_".join(parts) or "scan"


def _names(entries: list[Entry]) -> str:
    return ", ".join(str(entry.path) for entry in entries)
