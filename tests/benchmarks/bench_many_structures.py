"""Time and memory for long CTs under a model of many structures at 1.5 mm, against the first release.

    python -m tests.benchmarks.bench_many_structures

The network is a compact U-Net, with weights set by hand so that it finds the scan's 30 synthetic blobs by their
brightness. The release takes only the first row, since it needs over 20 GB for the others. All run on one thread.
"""

import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks.processes import PROTOALIGN, cost_of
from tests.benchmarks.release import check_out_release

BLOBS = 30
ROWS = [(500, 30, 1), (1000, 30, 1), (500, 100, 1), (500, 30, 3)]
"""Slices, structures and planes."""


def write_scan(path, slices):
    """Ellipsoids that fill a fifth of the scan, spread over its whole length."""
    import nibabel as nib
    import numpy as np

    slices, random = int(slices), np.random.default_rng(0)
    voxels = random.integers(-20, 20, (slices, 512, 512), np.int16)
    z, y, x = (np.linspace(-1, 1, side, dtype=np.float32) ** 2 for side in (slices // 5, 190, 130))
    blob = z[:, None, None] + y[:, None] + x < 0.9
    for index in range(BLOBS):
        corner = np.multiply(np.unravel_index(index, (5, 2, 3)), blob.shape) + np.array([0, 60, 60])
        voxels[tuple(map(slice, corner, corner + blob.shape))][blob] = 100 * (index + 1)
    nib.save(nib.Nifti1Image(voxels.T, np.diag([0.8, 0.8, 1, 1])), path)


def write_bundle(bundle, count, planes):
    from dataclasses import replace

    import torch

    from scripts.networks.volume import VolumeSegmenter
    from scripts.preparation.plan import Structure, load_plan

    count = int(count)
    structures = [Structure(f"organ_{value}", [value], True, [1, 9000]) for value in range(1, count + 1)]
    network = {"class": "CompactSegmenter", "spatial_dims": 2, "arguments": {"widths": [32, 64, 128, 256]}}
    plan = replace(load_plan(file := Path(bundle, "models/plan.json")), structures=structures, network=network)
    plan = replace(plan, spacing=[1.5] * 3, keep_plane=False, touching=False, any_pose=False)
    plan = replace(plan, windows={"any": [0, 100 * count]}, patch=[128, 128, 3], three_planes=planes == "3" or None)
    plan.save(file)
    fields = json.loads(file.read_bytes())
    if not plan.three_planes:
        del fields["three_planes"]  # which the release does not know
    file.write_text(json.dumps(fields))

    # Channel 0 carries the middle slice's brightness x to the head, whose logit k is largest where x = k / count.
    model = VolumeSegmenter(plan).requires_grad_(False)
    for parameter in model.parameters():
        parameter.copy_(parameter if parameter.ndim == 1 and (parameter == 1).all() else 0)
    first, second = model.segmenter.levels[0]
    decoder, levels = model.segmenter.decoder, torch.arange(count + 1.0)
    for convolution, channel in ((first[0], 1), (second[0], 0), (decoder.finest_step.merge[0], 0)):
        convolution.weight[0, channel, 1, 1] = 1
    decoder.head.weight[:, 0, 1, 1], decoder.head.bias[:] = 20 * count * levels, -10 * levels**2
    torch.save(model.state_dict(), Path(bundle, "models/model.pt"))


def main():
    with tempfile.TemporaryDirectory() as folder:
        # In processes of their own, since a child starts with its parent's peak memory.
        this, release = (sys.executable, "-m", __spec__.name), check_out_release(folder)
        bundle, scan = shutil.copytree(release, Path(folder, "bundle")), Path(folder, "ct.nii")
        segment = partial(cost_of, *PROTOALIGN, "segment", scan, bundle=bundle, env={"OMP_NUM_THREADS": "1"})
        for row in ROWS:
            slices, structures, planes = row
            cost_of(*this, "write_bundle", bundle, structures, planes)
            cost_of(*this, "write_scan", scan, slices)
            # The hand-set weights need every bit.
            ours = segment(output_dir=tempfile.mkdtemp(dir=folder), precision="float32")
            print(f"512 x 512 x {slices:<5}{structures:3} structures, {planes} planes {ours}", flush=True)
            if row is ROWS[0]:
                print(f"{'the release':<41} {segment(output_dir=release / 'out', cwd=release)}", flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] else main()
