"""Moving the borders of a prediction onto the edges of its image.

A network that is blind to contrast draws borders from memory, and self-training would only repeat them. The target's
own edges are evidence that the source could not give.
"""

from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

REACH = 3
"""Pixels each way that count as neighbours."""
LIKENESS = 0.3
"""Two pixels look alike within about this share of the deviation around them, so the image's contrast is immaterial."""
PASSES = 5
CPU_PIXELS, GPU_PIXELS = 2**15, 2**20
"""At once. Each takes about a kilobyte; a CPU works quickest within its cache, and a GPU on much at a time."""


def snap_to_edges(probabilities: Tensor, image: Tensor, pull: float) -> Tensor:
    """Probabilities (C, H, W, D), each near a border drawn to those of the neighbours in its slice that look like it.

    These are the mean-field steps of a local CRF on `image` (H, W, D). `pull` is what unanimous neighbours add to a
    logit. It runs on the tensors' device, on many slices at once.
    """
    count = max(1, (CPU_PIXELS if image.is_cpu else GPU_PIXELS) // image[..., 0].numel())
    slabs = zip(probabilities.permute(3, 1, 2, 0).split(count), image.movedim(2, 0).split(count), strict=True)
    return torch.cat([_snap(*slab, pull) for slab in slabs]).permute(3, 1, 2, 0)


def _snap(probabilities: Tensor, image: Tensor, pull: float) -> Tensor:
    """(D, H, W, C), for an image (D, H, W)."""
    classes = probabilities.max(dim=3).indices
    near_border = _near_border(classes.to(torch.uint8)).nonzero().unbind(1)
    pixels = torch.arange(image.numel(), dtype=torch.int32, device=image.device).view_as(image)
    own = pixels[near_border]
    window = _windows(_windows(pixels, 1), 2)[near_border].flatten(1)
    centre = window.shape[1] // 2
    neighbours = torch.cat([window[:, :centre], window[:, centre + 1 :]], 1)

    values = image.flatten()
    around = values.index_select(0, neighbours.flatten()).view_as(neighbours)
    deviation = (around - around.mean(1, keepdim=True)).norm(dim=1, keepdim=True) / (around.shape[1] - 1) ** 0.5
    differences = (around - values[own, None]) / (LIKENESS * deviation + 1e-3)
    affinities = (-0.5 * differences**2).softmax(1)

    beliefs = probabilities.flatten(0, 2).clone(memory_format=torch.contiguous_format)
    evidence = beliefs[own].clamp_min(1e-6).log()
    for _ in range(PASSES):
        votes = embedding_bag(neighbours, beliefs, mode="sum", per_sample_weights=affinities)
        beliefs[own] = (evidence + pull * votes).softmax(1)
    snapped = beliefs.view_as(probabilities)
    return torch.where(_outvoted(classes, snapped)[..., None], probabilities, snapped)


def _windows(maps: Tensor, axis: int) -> Tensor:
    """Each pixel's neighbours along an axis, in a new last one. The slice's rim repeats."""
    length = maps.shape[axis]
    padded = maps.index_select(axis, torch.arange(-REACH, length + REACH, device=maps.device).clamp(0, length - 1))
    return padded.unfold(axis, 2 * REACH + 1, 1)


def _near_border(classes: Tensor) -> Tensor:
    """(D, H, W): the pixels with another class among their neighbours."""
    highest, lowest = classes, classes
    for axis in (1, 2):
        highest = reduce(torch.maximum, _windows(highest, axis).unbind(-1))
        lowest = reduce(torch.minimum, _windows(lowest, axis).unbind(-1))
    return highest > lowest


def _outvoted(classes: Tensor, snapped: Tensor) -> Tensor:
    """(D, H, W): the structures that lost over half their area in a slice, as a small, faint one would anywhere."""
    slices, count = len(snapped), snapped.shape[3]
    first = count * torch.arange(slices, device=classes.device)[:, None, None]
    before, after = (
        (first + each).flatten().bincount(minlength=slices * count) for each in (classes, snapped.max(dim=3).indices)
    )
    return (2 * after < before)[first + classes]
