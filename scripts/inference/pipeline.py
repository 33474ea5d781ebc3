"""The one way from a scan to its mask."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from monai.transforms import Compose
from torch import nn

from ..bundles import find_bundle, settings_of
from ..configuration import compose, config_file
from ..errors import Refusal, is_out_of_memory, refusals
from ..preparation.boxes import Box
from ..preparation.plan import Plan
from ..scans.scan import Array, Scan
from .predictor import Predictor
from .reliability import Reliability, ReliabilityCheck
from .tracking import holds_all, window_around
from .transforms import voxel_ml_of

AUGMENTED_PHASES = 6
"""At least this many phases of a cine get test-time augmentation. Those in between are nearly the same image."""


def load_weights(network: nn.Module, path: str | Path, device: torch.device | str) -> nn.Module:
    try:
        weights = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise Refusal(
            f"{path}: the weights are missing or damaged. Give the bundle folder of a finished run."
        ) from error
    network.load_state_dict(weights)
    return network.to(torch.device(device)).eval()


@dataclass
class Pipeline:
    """The components of `inference.yaml`, run in the order in which the hosts run them."""

    plan: Plan
    network: nn.Module
    preprocessing: Compose
    inferer: Inferer
    postprocessing: Compose
    reliability: ReliabilityCheck
    device: torch.device
    precision: torch.dtype = torch.float32

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.plan, self.network, self.inferer, self.device, self.precision)

    def read(self, path: str | Path, **reading: Any) -> Scan:
        """`reading` may give this scan its own `modality`, `series` and `trust`."""
        loader: Any = self.preprocessing.transforms[0]
        return (loader.changed(**reading) if reading else loader).read(Path(path))

    def reading_of(self, scan: Scan) -> dict[str, Any]:
        """The arguments of `read_scan` that gave this scan, as plain data."""
        loader: Any = self.preprocessing.transforms[0]
        wanted = loader.wanted and {**asdict(loader.wanted), "modalities": list(loader.wanted.modalities)}
        return {"modality": scan.modality, "series": loader.series, "trust": loader.trust, "wanted": wanted}

    def __call__(self, scan: Scan) -> tuple[Array, Reliability]:
        """Class indices on the scan's own grid, 3D or 4D, and whether they and their volumes can be trusted."""
        masks, judgements = [], []
        interval = max(1, len(scan.phases()) // AUGMENTED_PHASES)
        for number, data in enumerate(self.phases(scan)):
            # Judged first, so that test-time augmentation and the mask never take memory at once.
            judgements.append(self.reliability.of_phase(data, None if number % interval else self.predictor.logits))
            masks.append(self._restored(data))
        del data  # frees the working grid's arrays before the whole scan is judged
        classes = masks[0] if scan.voxels.ndim == 3 else np.stack([mask.T for mask in masks]).T
        return classes, self.reliability.of_scan(scan, classes, judgements)

    def classes(self, scan: Scan) -> Array:
        """The same class indices for a 3D scan, without judging them."""
        return self._restored(next(self.phases(scan)))

    def phases(self, scan: Scan) -> Iterator[Any]:
        """Each phase's post-processed prediction, on the working grid. The first shows where to look in the others."""
        window: Box = ()
        for number, phase in enumerate(scan.phases()):
            data: Any = self.preprocessing({"image": phase})
            image = data["image"].as_tensor()[0]
            top = self.predictor(image, window)
            if window and not holds_all(window, top.classes, self.plan):
                top = self.predictor(image)
            data = self.postprocessing({**data, "pred": top}, end=1)
            if number == 0 and scan.voxels.ndim == 4:
                window = window_around(top.classes, voxel_ml_of(data["image"]), self.plan)
            yield data

    def _restored(self, data: Any) -> Array:
        restored: Any = self.postprocessing(data, start=1)
        return restored["classes"]


@refusals()
def load_pipeline(bundle_root: str | Path, **options: Any) -> Pipeline:
    """Our `inference.yaml` with a bundle's plan, weights and settings. None of the bundle's own code runs."""
    root = find_bundle(bundle_root)
    options = {"allow_code": False, **options, "bundle_root": root}
    return compose([config_file("inference")], options, settings_of(root)).get_parsed_content("pipeline")
