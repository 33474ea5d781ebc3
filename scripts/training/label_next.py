"""What to label next: the target's scans that would teach most, with the model's masks to correct."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..datasets.cases import Case, read_image
from ..datasets.label_maps import BACKGROUND, IGNORE
from ..files import digest_of, write_json, write_text
from ..inference.pipeline import Pipeline
from ..inference.reliability import Reliability, slice_axis_of
from ..preparation.plan import UNLABELLED, Plan
from ..reports.sheets import as_csv
from ..scans.masks import image_on_grid, save_image, write_mask
from ..scans.scan import Array, Scan

WHOLE_SCANS, SINGLE_SLICES = 5, 16
PROPOSED = "uncorrected_sha256"
"""The key of `dataset.json` that lists the model's masks, so that they are not taken for labels."""
GOLDEN_RATIO = (5**0.5 - 1) / 2


class Candidate(NamedTuple):
    """A target scan. `traits` say what kind of case it is. Its mask is kept compressed, to be predicted only once."""

    case: Case
    reliability: Reliability
    traits: list[float]
    compressed_classes: bytes

    def read(self) -> tuple[Scan, Array]:
        """The scan, or a cine's first phase, with the model's class indices."""
        scan = read_image(self.case).phases()[0]
        classes = np.frombuffer(zlib.decompress(self.compressed_classes), np.uint8)
        return scan, classes.reshape(scan.voxels.shape, order="F")


def candidate_of(case: Case, pipeline: Pipeline) -> Candidate:
    scan = read_image(case).phases()[0]
    classes, reliability = pipeline(scan)
    values, traits = np.nan_to_num(scan.voxels[classes > 0]), []
    for index in range(1, pipeline.plan.num_classes):
        inside = values[classes[classes > 0] == index]
        brightness = (inside.mean() - values.mean()) / (values.std() + 1e-6) if inside.size else 0
        traits += [float(np.log1p(inside.size * scan.voxel_ml)), float(brightness)]
    return Candidate(case, reliability, traits, zlib.compress(classes.tobytes("F"), 1))


def rank_for_labelling(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Each next scan is the one most like those that are not yet represented, where doubtful ones count for more.

    This is greedy facility location. The most doubtful scans alone would be outliers, which teach little of the rest.
    """
    traits = np.array([candidate.traits for candidate in candidates])
    traits = (traits - traits.mean(0)) / (traits.std(0) + 1e-6)
    likeness = np.exp(-cdist(traits, traits, "sqeuclidean") / traits.shape[1])
    doubt = np.array([1.01 - each.reliability.confidence * each.reliability.agreement for each in candidates])
    doubt = doubt.clip(max=2 * np.median(doubt))
    order: list[int] = []
    represented = np.zeros(len(candidates))
    while len(order) < len(candidates):
        gains = (likeness - represented).clip(0) @ doubt
        gains[order] = -1
        order.append(int(gains.argmax()))
        represented = np.maximum(represented, likeness[order[-1]])
    return [candidates[index] for index in order]


def write_proposals(run: Path, candidates: Sequence[Candidate], plan: Plan) -> None:
    """`label_next` with whole masks, and `label_next_slices` with one slice of each of more scans."""
    whole, single = run / "label_next", run / "label_next_slices"
    if (whole / "dataset.json").exists():  # written last, so the user may have begun to correct
        return
    ranked = rank_for_labelling(candidates)
    slices: list[list[Any]] = [["case", "axis", "slice_from_0"]]
    for position, candidate in enumerate(ranked[:SINGLE_SLICES]):
        case, (scan, classes) = candidate.case, candidate.read()
        # Without the header, whose text may name the patient, and whose geometry may have needed --trust.
        scan, mask = replace(scan, header=None), plan.to_values(classes)
        if position < WHOLE_SCANS:
            _write_case(whole, case["name"], scan, mask)
        axis = slice_axis_of(scan, plan)
        index = _slice_to_draw(mask, axis, position)
        one_slice = np.full(mask.shape, _undrawn_value(plan), np.int32)
        np.moveaxis(one_slice, axis, 0)[index] = mask.take(index, axis)
        _write_case(single, case["name"], scan, one_slice)
        slices.append([case["name"], "ijk"[axis], index])

    scans = [[case["name"], judged.flag, "; ".join(judged.reasons), case["image"]] for case, judged, *_ in ranked]
    _describe(single, slices, plan, scan.modality)
    _describe(whole, [["case", "flag", "reasons", "scan"], *scans], plan, scan.modality)


def _write_case(folder: Path, name: str, scan: Scan, mask: Array) -> None:
    save_image(image_on_grid(scan.voxels, scan), folder / "images" / f"{name}.nii.gz")
    write_mask(mask, scan, folder / "labels" / f"{name}.nii.gz")


def _describe(folder: Path, ranking: Sequence[Sequence[Any]], plan: Plan, modality: str | None) -> None:
    """With these two files the folder is a data set."""
    write_text(folder / "ranking.csv", as_csv(ranking))
    labels = {structure.name: structure.values[0] for structure in plan.structures}
    description = {
        "channel_names": {"0": modality or "unstated"},
        "labels": {BACKGROUND: 0, **labels, IGNORE: _undrawn_value(plan)},
        PROPOSED: [digest_of(file) for file in sorted((folder / "labels").glob("*.nii.gz"))],
    }
    write_json(folder / "dataset.json", description)


def _slice_to_draw(mask: Array, axis: int, position: int) -> int:
    """From one scan to the next they spread evenly over the structures, ends included, where most errors lie."""
    filled = np.flatnonzero(np.moveaxis(mask, axis, 0).any(axis=(1, 2)))
    slices = filled if filled.size else np.arange(mask.shape[axis])
    return int(slices[int((0.5 + position * GOLDEN_RATIO) % 1 * len(slices))])


def _undrawn_value(plan: Plan) -> int:
    return max(plan.label_names) + 1 if UNLABELLED in plan.label_names else UNLABELLED
