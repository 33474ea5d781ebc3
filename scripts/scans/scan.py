"""A scan in memory, whatever file it came from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


class SourceFrame(NamedTuple):
    """Where a slice is stored: a DICOM file, and its frame (from 0) in that file."""

    file: Path
    frame: int


@dataclass(frozen=True, eq=False)
class Scan:
    """Voxels with their place in the patient.

    Attributes:
        voxels: (X, Y, Z), or (X, Y, Z, phases) for cine, in real units and the file's own axis order.
        affine: (4, 4), voxel index to RAS millimetres. It may be oblique or sheared.
        path: the file or DICOM folder, for messages.
        modality: "CT", "MR" or another DICOM code; None where nothing says.
        warnings: what the reader worked around.
        header: a NIfTI input's header, whose geometry its mask repeats.
        sources: a DICOM input's frames, as `sources[phase][slice]`; empty for other formats.
        resampled: some slices were interpolated, so their pixels are not those of the frames in `sources`.
        phase_times_ms: the time of each phase of a cine, where the file says.
        doubts: why figures from it may be wrong, such as images of the stack that the reader left out.
        not_a_heartbeat: why the headers rule out that the phases are one whole heartbeat; None if they do not.
    """

    voxels: Array
    affine: Array
    path: Path
    modality: str | None = None
    warnings: tuple[str, ...] = ()
    header: Any = None
    sources: tuple[tuple[SourceFrame, ...], ...] = ()
    phase_times_ms: tuple[float, ...] | None = None
    doubts: tuple[str, ...] = ()
    not_a_heartbeat: str | None = None
    resampled: bool = False

    @property
    def spacing(self) -> Array:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def phases(self) -> list["Scan"]:
        """The 3D scans that this one consists of."""
        if self.voxels.ndim == 3:
            return [self]
        return [
            replace(self, voxels=self.voxels[..., phase], sources=self.sources[phase : phase + 1], phase_times_ms=None)
            for phase in range(self.voxels.shape[3])
        ]
