"""The body wall and the skeleton, which the chest and the abdomen share."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from .solids import Solid, coated, column, tube

END = 600.0  # the trunk runs this far up and down, past any field of view


def trunk(rng: np.random.Generator, half_width: float, half_depth: float, rib_heights: Iterable[float]) -> list[Solid]:
    """Muscle, fat and air around a cavity of that size, with the spine and ribs. It trims what is painted before it."""
    muscle, fat = rng.uniform(11, 14), rng.uniform(4, 10)
    solids = [
        replace(column(tissue, (0, 0, -END), (half_width + depth, half_depth + depth, 1), 2 * END), outside=True)
        for tissue, depth in (("muscle", 0), ("fat", muscle), ("air", muscle + fat))
    ]

    spine, offset = 13 - half_depth, rng.uniform(-13, 13)
    solids.append(column("muscle", (0, spine - 13, -END), (34, 12, 1), 2 * END))
    solids.append(column("disc", (0, spine, -END), (15, 13, 1), 2 * END))
    for height in (np.arange(-260, 260, 26) + offset).tolist():
        solids += coated("bone", 2.5, column("marrow", (0, spine, height), (13, 11, 2), 12))
    solids += coated("bone", 3, column("fluid", (0, spine - 19, -END), (5, 4, 1), 2 * END))

    angles = np.linspace(0.3, 2.7, 8)  # from the spine round to the front, sloping down
    for height in rib_heights:
        for side in (-1, 1):
            x, y = side * (half_width + 5) * np.sin(angles), -(half_depth + 5) * np.cos(angles)
            solids += tube("bone", np.column_stack([x, y, height + offset - 14 * angles]), 4.5)
    return solids
