"""`dataset.json`: finding it, reading it, and the modality that it declares."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import Refusal
from .naming import layout_folder

type Folders = str | Path | Sequence[str | Path]
"""A data set's folder or datalist, or several that are joined."""

_MODALITIES = {
    "CT": r"c?cta|(?:ce|nc|hr|ld)?ct",
    "MR": r"c?mri?|mra|t[12](?:w|ce?|gd|wi|f|n)?|flair|adc|dwi|lge|cine|b?ssfp|mprage",
    "PT": r"pe?t",
    "US": r"us|ultrasound",
}


class Entries(dict[Any, Any]):
    """A mapping as a file has it. `repeated` are the keys that stood twice, of which parsers keep only the last."""

    def __init__(self, pairs: Sequence[tuple[Any, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]


def each_folder(folders: Folders) -> list[Path]:
    given = [folders] if isinstance(folders, str | Path) else folders
    return list(dict.fromkeys(Path(folder).expanduser().absolute() for folder in given))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=Entries)
    except (OSError, ValueError) as error:
        raise Refusal(f"{path}: cannot be read as JSON ({error}). Mend it, and save it as UTF-8.") from None


def read_description(path: Path) -> dict[str, Any]:
    """A `dataset.json` or a datalist. A bare list of cases is a training list."""
    content = read_json(path)
    if isinstance(content, list):
        return {"training": content}
    if not isinstance(content, dict):
        raise Refusal(f"{path}: holds a single value. Write a JSON object, or a list of cases.")
    return content


def is_datalist_file(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not path.is_dir()


def declared(source: Path, *keys: str) -> tuple[Path, Any] | None:
    """The first of `keys` that is declared for a folder or datalist, with the file that declares it.

    A datalist speaks before the `dataset.json` beside it, and `D/imagesTr` is described by `D/dataset.json`.
    """
    files = [source] if is_datalist_file(source) else []
    folder = (source.parent if files else source).absolute()
    while not (folder / "dataset.json").is_file() and layout_folder(folder.name):
        folder = folder.parent
    if (folder / "dataset.json").is_file():
        files.append(folder / "dataset.json")
    for file in files:
        description = read_description(file)
        for key in keys:
            if description.get(key):
                return file, description[key]
    return None


def modality_code(name: str) -> str | None:
    """The DICOM code for a name such as "MRI", "T2" or "ct"; None for one that says nothing, such as "zscore"."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    return next((code for code, names in _MODALITIES.items() if any(re.fullmatch(names, w) for w in words)), None)


def data_set_modality(source: Path) -> str | None:
    """The modality of a data set's one channel, from nnU-Net's `channel_names` or the Decathlon's `modality`."""
    found = declared(source, "channel_names", "modality")
    if not found:
        return None
    file, channels = found
    if isinstance(channels, dict):
        channels = list(channels.values())
    names = [str(name) for name in channels] if isinstance(channels, list) else [str(channels)]
    if len(names) > 1:
        raise Refusal(
            f"{file}: declares {len(names)} channels ({', '.join(names)}), and a model takes one. "
            "Make a data set of the channel that you want."
        )
    return modality_code(names[0])


def declared_modality(scan_path: str | Path) -> str | None:
    """The modality that the `dataset.json` of the scan's own data set declares.

    The search climbs out of layout folders and at most one patient's folder, so that a stray `dataset.json` further
    up decides nothing.
    """
    climbed: list[str] = []
    for folder in Path(scan_path).absolute().parents:
        if (folder / "dataset.json").is_file():
            # Beside `imagesTr`, another folder is no patient's, and no part of the data set.
            outside = climbed and not layout_folder(climbed[-1]) and (folder / "imagesTr").is_dir()
            return None if outside else data_set_modality(folder)
        climbed.append(folder.name)
        if sum(not layout_folder(name) for name in climbed) > 1:
            break
    return None
