"""MM-WHS, raw or preprocessed, presented as an ordinary data set with the standard split."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from tqdm import tqdm

from ..errors import Refusal
from ..files import write_json
from ..scans.paths import files_under
from .description import modality_code
from .mmwhs_conversion import convert_record, convert_volume

logger = logging.getLogger(__name__)

SUBJECTS = range(1001, 1021)
TEST_SUBJECTS = {"ct": (1003, 1008, 1014, 1019), "mr": (1007, 1009, 1018, 1019)}

# In the order that the literature reports. `mr_train_1010` has 421 where it means 420.
RAW_LABELS = {
    "ascending_aorta": 820,
    "la_blood": [420, 421],
    "lv_blood": 500,
    "lv_myocardium": 205,
    "background": [0, 550, 600, 850],
}
PREPROCESSED_LABELS = {"ascending_aorta": 4, "la_blood": 2, "lv_blood": 3, "lv_myocardium": 1, "background": [0, 5]}

_RAW_IMAGE = r"{kind}_train_(\d+)_image\.nii(?:\.gz)?"
# Validation records are not matched: those of MR come from the test subjects.
_RECORD = r"{kind}_train_slice(\d+)\.tfrecords"
_TEST_NIFTI = r"image_{kind}_(\d+)\.nii(?:\.gz)?"
_TEST_NPZ = r"(?:\w+_)?{kind}\D*(\d+)\.npz"

type Datalist = dict[str, list[dict[str, str]]]


def is_preprocessed(release_dir: str | Path) -> bool:
    """Whether this is the release of TFRecord slices, and not the raw one. Anything else is refused."""
    release = Path(release_dir).expanduser()
    return _is_preprocessed(release, _files(release))


def lay_out(release_dir: str | Path, work_dir: str | Path, modality: str) -> Path:
    """Present one modality as a data set in `work_dir`, and return its folder.

    The release is only read. A second call does what an interrupted one left undone. Labels are listed whether or
    not they exist, so that the target's can be absent, and a missing source label is named by the check.
    """
    release, kind = Path(release_dir).expanduser().resolve(), (modality_code(modality) or "").lower()
    if kind not in TEST_SUBJECTS:
        raise Refusal(f"MM-WHS has no {modality!r} scans. Give CT or MR.")
    folder = Path(work_dir).expanduser().resolve() / kind
    if folder.is_relative_to(release):
        raise Refusal(
            f"{folder}: is inside the MM-WHS release, which is never written to. Choose an output outside it."
        )
    files = _files(release)
    if _is_preprocessed(release, files):
        labels, cases = PREPROCESSED_LABELS, _convert(release, files, folder, kind)
    else:
        labels, cases = RAW_LABELS, _list_raw(release, files, kind)
    description = {"name": f"MM-WHS {kind.upper()}", "channel_names": {"0": kind.upper()}, "labels": labels}
    write_json(folder / "dataset.json", description | cases)
    return folder


def _list_raw(release: Path, files: list[Path], kind: str) -> Datalist:
    images = _numbered(files, _RAW_IMAGE, kind)
    cases: Datalist = {"training": [], "test": []}
    for subject in _present(release, images, SUBJECTS, kind):
        image = images[subject]
        label = image.with_name(image.name.replace("_image", "_label"))
        case = {"name": f"{kind}_{subject}", "image": str(image), "label": str(label)}
        cases["test" if subject in TEST_SUBJECTS[kind] else "training"].append(case)
    if not cases["training"]:
        raise Refusal(f"{release}: holds no {kind}_train_1001_image.nii.gz or the like. Unpack {kind}_train into it.")
    return cases


def _convert(release: Path, files: list[Path], folder: Path, kind: str) -> Datalist:
    records = _numbered(files, _RECORD, kind)
    if not records:
        raise Refusal(f"{release}: holds no {kind}_train_slice<N>.tfrecords. Unpack {kind}_train_tfs into it.")
    volumes = _numbered(files, _TEST_NPZ, kind) | _numbered(files, _TEST_NIFTI, kind)

    def case(convert: Callable[[Path, Path, Path], bool], file: Path, name: str, split: str) -> list[dict[str, str]]:
        # Images stay uncompressed: gzip gains little on floats, and would take most of the time.
        image, label = f"images{split}/{name}.nii", f"labels{split}/{name}.nii.gz"
        return [{"image": image, "label": label}] if convert(file, folder / image, folder / label) else []

    cases: Datalist = {"training": [], "test": []}
    for number, file in tqdm(records.items(), desc=f"MM-WHS {kind.upper()}", unit="slice", leave=False, disable=None):
        cases["training"] += case(convert_record, file, f"{kind}_slice{number}", "Tr")
    for subject in _present(release, volumes, TEST_SUBJECTS[kind], kind):
        cases["test"] += case(convert_volume, volumes[subject], f"{kind}_{subject}", "Ts")
    return cases


def _files(release: Path) -> list[Path]:
    try:
        return list(files_under(release))
    except OSError as error:
        raise Refusal(f"{error.filename}: cannot be listed ({error.strerror}). Give the MM-WHS folder.") from None


def _is_preprocessed(release: Path, files: list[Path]) -> bool:
    raw, records = (any(_numbered(files, name, kind) for kind in TEST_SUBJECTS) for name in (_RAW_IMAGE, _RECORD))
    if raw and records:
        raise Refusal(f"{release}: holds both the raw and the preprocessed MM-WHS release. Give the folder of one.")
    if not raw and not records:
        raise Refusal(
            f"{release}: holds neither ct_train_1001_image.nii.gz nor ct_train_slice<N>.tfrecords, nor the like. "
            "Give the folder that MM-WHS was unpacked into."
        )
    return records


def _numbered(files: list[Path], name: str, kind: str) -> dict[int, Path]:
    """The files of that name, at any depth, in order of the number in it."""
    pattern = re.compile(name.format(kind=kind))
    found: dict[int, Path] = {}
    for file in files:
        if (match := pattern.fullmatch(file.name)) and found.setdefault(int(match[1]), file) != file:
            raise Refusal(f"{file}: is also there as {found[int(match[1])]}. Keep one copy of the release.")
    return dict(sorted(found.items()))


def _present(release: Path, found: dict[int, Path], subjects: Sequence[int], kind: str) -> list[int]:
    if missing := [str(subject) for subject in subjects if subject not in found]:
        logger.warning("%s lacks %s %s, so this is not the standard split.", release, kind.upper(), ", ".join(missing))
    return [subject for subject in subjects if subject in found]
