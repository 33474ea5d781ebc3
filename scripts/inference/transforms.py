"""The steps from a file to a mask, as the MONAI transforms that the commands and both hosts share."""

from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform
from monai.utils import convert_to_tensor

from ..datasets.description import declared_modality, modality_code
from ..errors import Refusal
from ..metrics.volumes import class_counts
from ..preparation.grids import Grid
from ..preparation.plan import ANY_MODALITY, Plan
from ..preparation.prepare import prepare_image
from ..scans.dicom.choice import Wanted
from ..scans.reader import read_scan
from ..scans.scan import Scan
from .postprocessing import keep_main_components
from .restoring import restore_classes
from .top_classes import TopClasses


def scan_to_tensor(scan: Scan) -> MetaTensor:
    """A 3D scan as (X, Y, Z), sharing its memory, with the metadata that the later steps and the hosts read."""
    meta = {
        "spatial_shape": np.array(scan.voxels.shape),
        "original_affine": scan.affine,
        "filename_or_obj": str(scan.path),
        "Modality": scan.modality or "",
    }
    return MetaTensor(torch.from_numpy(scan.voxels), affine=torch.from_numpy(scan.affine), meta=meta)


class LoadImageAsScand(MapTransform):
    """Reads a path with our own reader, or takes a 3D `Scan` that is already read. The scan stays under `scan`.

    It is no `LoadImaged`, which would swallow a refusal and try MONAI's readers. Hosts know it by its name.
    With a `plan`, it takes from an exam of several DICOM series the one that suits the model.
    """

    def __init__(
        self,
        keys: str,
        modality: str | None = None,
        series: Any = None,
        trust: str | None = None,
        plan: Plan | None = None,
    ) -> None:
        super().__init__(keys)
        self.plan = plan
        self.modality = modality_code(str(modality))
        # A viewer's options panel sends an unset modality back as text.
        if self.modality is None and str(modality).strip().lower() not in ("", "none", "null"):
            raise Refusal(f"The modality {modality!r} is not known. Give CT, MR, PT or US.")
        self.series = None if series is None else str(series)
        self.trust = trust
        self.wanted = None
        if plan:
            modalities = [self.modality] if self.modality else [key for key in plan.windows if key != ANY_MODALITY]
            self.wanted = Wanted(thick_slices=plan.keep_plane, modalities=tuple(modalities))

    def changed(self, **reading: Any) -> "LoadImageAsScand":
        own = {name: getattr(self, name) for name in signature(type(self)).parameters}
        return type(self)(**own | reading)

    def read(self, path: Path) -> Scan:
        modality = declared_modality(path) or self.modality
        return read_scan(path, modality=modality, series=self.series, wanted=self.wanted, trust=self.trust)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        data = dict(data)
        for key in map(str, self.keys):
            scan = self.read(Path(data[key])) if isinstance(data[key], str | Path) else data[key]
            if scan.voxels.ndim > 3:
                raise Refusal(f"{scan.path}: this host takes 3D scans only. `protoalign segment` takes a time series.")
            data[key], data["scan"] = scan_to_tensor(scan), scan
        return data


class PrepareImaged(MapTransform):
    """(X, Y, Z) on the scan's grid to (1, H, W, D) on the working grid, from 0 to 1."""

    def __init__(self, keys: str, plan: Plan) -> None:
        super().__init__(keys)
        self.plan = plan

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        data = dict(data)
        for key in map(str, self.keys):
            voxels, meta = data[key].as_tensor().cpu().numpy(), data[key].meta
            path, affine = Path(meta.get("filename_or_obj", "the scan")), data[key].affine.numpy()
            image, grid = prepare_image(Scan(voxels, affine, path, meta.get("Modality") or None), self.plan)
            meta = {**meta, "spatial_shape": np.array(voxels.shape), "original_affine": affine}
            data[key] = MetaTensor(image[None], meta={**meta, "affine": torch.from_numpy(grid.affine)})
        return data


def grid_of(image: MetaTensor) -> Grid:
    return Grid(tuple(image.shape[-3:]), image.affine.cpu().numpy())


def voxel_ml_of(image: MetaTensor) -> float:
    return abs(float(image.affine.det())) / 1000


class PostprocessPredictiond(MapTransform):
    """Logits (C, H, W, D), or their `TopClasses`, to post-processed `TopClasses`.

    For judging, those also stay under `top_classes`, and the structures' voxel counts before post-processing
    under `raw_counts`.
    """

    def __init__(self, keys: str, plan: Plan, image: str = "image") -> None:
        super().__init__(keys)
        self.plan, self.image = plan, image

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        key = str(self.keys[0])
        top = data[key]
        if not isinstance(top, TopClasses):
            top = TopClasses.of(convert_to_tensor(top, track_meta=False))
        raw_counts = class_counts(top.classes, top.num_classes)
        keep_main_components(top, self.plan, voxel_ml_of(data[self.image]))
        return {**data, key: top, "top_classes": top, "raw_counts": raw_counts}


class RestoreMaskd(MapTransform):
    """`TopClasses` to a mask (1, X, Y, Z) on the grid of `image`'s scan. Class indices stay under `classes`.

    The mask holds the user's label values, or class indices if `label_values` is false.
    """

    def __init__(self, keys: str, plan: Plan, image: str = "image", label_values: bool = True) -> None:
        super().__init__(keys)
        self.plan, self.image, self.label_values = plan, image, label_values

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        key, image = str(self.keys[0]), data[self.image]
        native = Grid(tuple(int(size) for size in image.meta["spatial_shape"]), np.array(image.meta["original_affine"]))
        classes = restore_classes(data[key], grid_of(image), native)
        mask = torch.from_numpy(self.plan.to_values(classes) if self.label_values else classes)
        return {**data, key: MetaTensor(mask[None], affine=torch.from_numpy(native.affine)), "classes": classes}
