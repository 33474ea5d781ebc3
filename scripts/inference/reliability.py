"""Whether a result can be trusted, judged with no label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from ..metrics.heartbeat import curve_faults
from ..metrics.volumes import class_counts, volumes_ml
from ..preparation.grids import working_grid
from ..preparation.plan import Plan
from ..preparation.prepare import native_grid
from ..scans.scan import Array, Scan
from .blocks import Predict, predict_in_blocks
from .coverage import Limits, blank_slices, ends_of, how_cut_off, region_masks, region_names, third_axis_is_time
from .postprocessing import keep_main_components
from .top_classes import TopClasses
from .transforms import voxel_ml_of
from .tta import augmentations, surroundings


def class_volumes(classes: Array, voxel_ml: float, plan: Plan) -> list[float]:
    return (class_counts(classes, plan.num_classes) * voxel_ml).tolist()


def implausible(volumes: Sequence[float], plan: Plan) -> list[str]:
    """A reason for each structure whose volume is far from those of the training labels."""
    reasons = []
    for volume, structure in zip(volumes, plan.structures, strict=True):
        least, most = structure.volume_ml
        if not least <= volume <= most:
            expected = f"measures {volume:.0f} mL, where {least:.0f} to {most:.0f} mL is plausible"
            reasons.append(f"{structure.name} {expected if volume else 'was not found'}")
    return reasons


def overlaps(first: Array, second: Array, plan: Plan) -> list[float]:
    """Dice of each structure between two masks; 1 where neither holds it."""
    both, *each = (class_counts(mask, plan.num_classes) for mask in (first * (first == second), first, second))
    return ((2 * both + 1e-9) / (sum(each) + 1e-9)).tolist()


@dataclass(frozen=True)
class Reliability:
    """`confidence` and `agreement` are those of the worst structure, from 0 to 1."""

    confidence: float
    agreement: float
    reasons: tuple[str, ...]

    @property
    def flag(self) -> str:
        return "review" if self.reasons else "ok"

    def summary(self) -> dict[str, Any]:
        figures = {"confidence": round(self.confidence, 4), "agreement": round(self.agreement, 4)}
        return {"flag": self.flag, "reasons": list(self.reasons), **figures}

    def also(self, *reasons: str) -> "Reliability":
        return replace(self, reasons=(*self.reasons, *reasons))

    @property
    def priority(self) -> tuple[bool, float]:
        """Sorts the results most in need of a look first."""
        return not self.reasons, self.confidence * self.agreement


@dataclass
class ReliabilityCheck:
    """Asks for a review if the network's prediction is doubtful, or the scan cannot give right figures.

    Attributes:
        most_removed: the share of a structure that the post-processing may remove.
        coverage: for each of `region_names`, how it may lie on the scan's faces. Without it, nothing is cut off.
    """

    plan: Plan
    least_confidence: float = 0.89
    least_agreement: float = 0.86
    most_removed: float = 0.4
    coverage: Sequence[Limits] = ()

    def __call__(self, image: Tensor, top: TopClasses, voxel_ml: float, predict: Predict | None) -> Reliability:
        """Judge the network: `top` is its post-processed prediction for `image`. Without `predict` there is no TTA."""
        if (box := surroundings(top.classes, self.plan)) is None:
            return Reliability(0.0, 0.0, ("no structure was found",))
        classes = second = top[box].classes
        if predict:
            augmented = predict_in_blocks(image[box], augmentations(predict, self.plan)[0], self.plan, kept=1)
            second = keep_main_components(augmented, self.plan, voxel_ml).classes

        confidence, unsure = min(zip(top[box].soft_dice()[1:].tolist(), self.plan.names, strict=True))
        agreement, unstable = min(zip(overlaps(classes, second, self.plan), self.plan.names, strict=True))
        reasons = implausible(class_volumes(classes, voxel_ml, self.plan), self.plan)
        if confidence < self.least_confidence:
            reasons.append(f"the model is unsure of {unsure} (confidence {confidence:.2f})")
        if agreement < self.least_agreement:
            reasons.append(f"{unstable} changes under test-time augmentation (Dice {agreement:.2f})")
        return Reliability(confidence, agreement, tuple(reasons))

    def of_phase(self, data: Mapping[str, Any], predict: Predict | None) -> Reliability:
        """Judge the network and the post-processing, by what the bundle's transforms leave for one 3D image."""
        image, voxel_ml = data["image"].as_tensor()[0], voxel_ml_of(data["image"])
        judged = self(image, data["top_classes"], voxel_ml, predict)
        found, kept = data["raw_counts"] * voxel_ml, class_volumes(data["top_classes"].classes, voxel_ml, self.plan)
        return judged.also(
            *(
                f"the post-processing removed {before - after:.0f} of the {before:.0f} mL found of {name}"
                for name, before, after in zip(self.plan.names, found, kept, strict=True)
                if before - after > self.most_removed * before
            )
        )

    def of_scan(self, scan: Scan, classes: Array, phases: Sequence[Reliability]) -> Reliability:
        """Judge the whole result: the worst of its `phases`, and the scan with its class indices."""
        reasons = min(phases, key=lambda each: each.priority).reasons
        worst = Reliability(min(each.confidence for each in phases), min(each.agreement for each in phases), reasons)
        curves = curve_faults(volumes_ml(classes, scan, self.plan.names)) if classes.ndim == 4 else []
        return worst.also(*scan.doubts, *self._missing_parts(scan, classes), *curves)

    def _missing_parts(self, scan: Scan, classes: Array) -> list[str]:
        if classes.ndim == 3 and third_axis_is_time(scan.voxels, classes):
            return ["the slices all show the same place, so the third axis may be time, and the volumes meaningless"]
        voxels, classes = (each if each.ndim == 4 else each[..., None] for each in (scan.voxels, classes))
        reasons = []
        if blank := blank_slices(voxels):
            reasons.append("slices of the stack are blank" + f" in {len(blank)} of its phases" * (voxels.shape[3] > 1))
        # A structure that fits into the scan at its largest fits in every phase.
        fullest = int(np.argmax([np.count_nonzero(phase) for phase in np.moveaxis(classes, 3, 0)]))
        return reasons + self._cut_off(scan.phases()[fullest], classes[..., fullest])

    def _cut_off(self, phase: Scan, classes: Array) -> list[str]:
        names = region_names(self.plan)
        if len(self.coverage) != len(names):  # there are no limits, or only another model's
            return []
        slice_axis = slice_axis_of(phase, self.plan)
        reasons: list[str] = []
        for name, mask, limits in zip(names, region_masks(classes, self.plan), self.coverage, strict=True):
            how = how_cut_off(ends_of(mask, phase.voxels, phase.spacing), slice_axis, limits)
            if how and (name in self.plan.names or not reasons):
                reasons.append(f"{name} {how}")
        return reasons


def slice_axis_of(scan: Scan, plan: Plan) -> int:
    """The scan's own axis that runs most nearly across the slices of the working grid."""
    across = working_grid(native_grid(scan), plan).affine[:3, 2]
    return int(np.abs(across @ scan.affine[:3, :3] / scan.spacing).argmax())
