"""CutMix from labelled patches into pseudo-labelled ones (Yun et al., ICCV 2019; Bai et al., CVPR 2023).

True and guessed borders then meet in one image, so the network cannot keep one way of drawing for each.
"""

import torch
from torch import Tensor

SIDES = (0.4, 0.7)
"""Of the pasted square, as shares of the patch's."""


def cutmix(images: Tensor, classes: Tensor, may_give: Tensor, prob: float) -> None:
    """In place, on images and classes (B, D, H, W), whose labelled patches come first.

    Each other patch gets, with the probability `prob`, a square of a labelled one for which `may_give` is true.
    """
    labelled, device = len(may_give), images.device
    receivers = len(images) - labelled
    donors = (torch.rand(receivers, labelled, device=device) + may_give).argmax(1)
    luck, size, top, left = torch.rand(4, receivers, 1, device=device)
    size = SIDES[0] + (SIDES[1] - SIDES[0]) * size

    def covered(corner: Tensor, pixels: int) -> Tensor:
        from_corner = (torch.arange(pixels, device=device) + 0.5) / pixels - corner * (1 - size)
        return (from_corner >= 0) & (from_corner < size)

    rows = covered(top, images.shape[2]) & (luck < prob) & may_give.any()
    square = rows[:, None, :, None] & covered(left, images.shape[3])[:, None, None]
    for maps in (images, classes):
        maps[labelled:] = torch.where(square, maps.index_select(0, donors), maps[labelled:])
