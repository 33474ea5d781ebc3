"""The Sunnybrook contours on the grid of their cine series.

`IM-0001-0027-icontour-manual.txt` outlines the cavity (`o`: the epicardium) in the image with InstanceNumber 27, and
`scan.sources` says which (slice, phase) that image became. Each line is `x y`: the scan's first and second index.
"""

import numpy as np
import pydicom
from matplotlib.path import Path as Polygon


def contour_masks(scan, folder, kind="i"):
    """{(slice, phase): (X, Y) bool} for every image that has a contour of this kind."""
    places = {
        int(pydicom.dcmread(source.file, specific_tags=["InstanceNumber"]).InstanceNumber): (index, phase)
        for phase, sources in enumerate(scan.sources)
        for index, source in enumerate(sources)
    }
    plane = scan.voxels.shape[:2]
    pixels = np.indices(plane).reshape(2, -1).T
    return {
        places[int(file.name.split("-")[2])]: Polygon(np.loadtxt(file)).contains_points(pixels).reshape(plane)
        for file in sorted(folder.rglob(f"*-{kind}contour-manual.txt"))
    }
