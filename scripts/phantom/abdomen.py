"""A trunk from the heart to the pelvis, with four organs and things that look like them."""

import numpy as np

from .solids import Solid, coated, column, ellipsoid, moved, random_pose, tube, vary
from .trunk import END, trunk

STRUCTURES = ("liver", "spleen", "left_kidney", "right_kidney")
LIVER, SPLEEN, LEFT_KIDNEY, RIGHT_KIDNEY = range(1, 5)


def draw_abdomen(rng: np.random.Generator) -> list[Solid]:
    solids = [
        *_chest(rng),
        *_gut(rng),
        *_organ(rng, _liver(rng)),
        *_organ(rng, [ellipsoid("spleen", (-82, -30, 44), vary(rng, (21, 37, 41)), (0.25, -0.2, 1), SPLEEN)]),
        *trunk(rng, 120, 84, range(30, 260, 26)),
        *_pelvis(rng),
        *coated("wall", 2, *tube("blood", [(-11, -42, -125), (-13, -44, 60), (-24, -56, 260)], 9)),
        *tube("venous_blood", [(14, -40, -125), (15, -36, 130)], 9),
        *_organ(rng, _kidney(rng, (-60, -42, -32), LEFT_KIDNEY)),
        *_organ(rng, _kidney(rng, (60, -42, -44), RIGHT_KIDNEY)),
    ]
    return moved(random_pose(rng, degrees=(2, 2, 7), scale=0.05, shift=(7, 12, 4)), solids)


def _organ(rng: np.random.Generator, solids: list[Solid]) -> list[Solid]:
    """The organ in a pose of its own and a thin coat of fat."""
    pose = random_pose(rng, degrees=9, scale=0.06, shift=(5, 5, 6), pivot=solids[0].frame[:3, 3])
    return moved(pose, coated("fat", 2.5, *solids))


def _liver(rng: np.random.Generator) -> list[Solid]:
    solids = [
        ellipsoid("liver", (60, 6, 30), vary(rng, (52, 62, 56), 0.08), (-0.2, 0, 1), LIVER),
        ellipsoid("liver", (8, 42, 52), vary(rng, (54, 30, 27)), label=LIVER),
    ]
    for tip in rng.uniform((45, -18, 12), (80, 30, 50), (4, 3)):
        solids += tube("venous_blood", np.array([(36, 4, 32), tip]), 3, LIVER)
    return solids


def _kidney(rng: np.random.Generator, centre: tuple[float, float, float], label: int) -> list[Solid]:
    inwards = -np.sign(centre[0])
    axis, radii = (0.2 * inwards, -0.15, 1), vary(rng, (22, 21, 44))
    return [
        ellipsoid("kidney", centre, radii, axis, label),
        ellipsoid("fat", np.add(centre, (13 * inwards, 7, 0)), radii * (0.55, 0.33, 0.33), axis),
    ]


def _gut(rng: np.random.Generator) -> list[Solid]:
    """The stomach, and loops of bowel, some as wide and as bright as a kidney."""
    solids = []
    for content in ("air", "fluid", "bowel", "spleen", "bowel", "fluid", "kidney", "bowel") * 2:
        start = rng.uniform((-85, 5, -160), (85, 55, -5))
        path = np.clip(start + rng.normal(0, 22, (4, 3)).cumsum(axis=0), (-95, 0, -END), (95, 65, -5))
        solids += coated("wall", 2.5, *tube(content, path + rng.uniform(-2, 2, (4, 3)), rng.uniform(7, 15)))
    stomach = ellipsoid("fluid", (-52, 22, 36), vary(rng, (26, 26, 44), 0.2), (-0.5, -0.4, 1))
    return [*solids, *coated("wall", 4, stomach), ellipsoid("air", (-54, 32, 42), vary(rng, (14, 8, 18), 0.3))]


def _chest(rng: np.random.Generator) -> list[Solid]:
    heart = np.add((-20, 26, 168), rng.uniform(-6, 6, 3))
    return [
        *(column("lung", (side * 68, -4, 150), (56, 80, 28), END) for side in (-1, 1)),
        *coated("myocardium", 4, ellipsoid("venous_blood", np.add(heart, (38, 10, 0)), vary(rng, (28, 26, 34)))),
        *coated("myocardium", 10, ellipsoid("blood", heart, vary(rng, (28, 25, 30)))),
    ]


def _pelvis(rng: np.random.Generator) -> list[Solid]:
    """The bladder, the wings of the pelvis, and the psoas muscles that run down to them."""
    solids = coated("wall", 3, ellipsoid("fluid", (0, 34, -184), vary(rng, (36, 32, 28), 0.2)))
    for side in (-1, 1):
        solids += coated("bone", 3, ellipsoid("marrow", (side * 88, -22, -172), (7, 46, 42), (side * 0.5, 0, 1)))
        solids += tube("muscle", [(side * 26, -62, -30), (side * 33, -54, -110), (side * 56, -6, -260)], 13)
    return solids
