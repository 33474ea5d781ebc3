"""Tiny scans, labels and data sets."""

import json

import nibabel
import numpy as np

SHAPE = (10, 12, 6)
AFFINE = np.array([[2.0, 0, 0, -7], [0, 2.5, 0, 11], [0, 0, 4, 30], [0, 0, 0, 1]])


def image(seed=0, shape=SHAPE):
    return np.random.default_rng(seed).integers(1, 900, shape).astype(np.int16)


def label(values=(1, 2), shape=SHAPE):
    """Value i fills (i + 1) x 6 voxels, off every centre, so that any flip shows."""
    voxels = np.zeros(shape, np.asarray(values).dtype if len(values) else np.uint8)
    for index, value in enumerate(values):
        voxels[index, 1 : index + 2, 1:3] = voxels[index, 1 : index + 2, 0] = value
        voxels[index, index + 2 : 2 * index + 3, 0:3] = value
    return voxels


def write(path, voxels, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels, affine, dtype=voxels.dtype), path)
    return path


def write_turned(path, voxels, axes=(2, 0, 1), flips=(-1, 1, -1), affine=AFFINE):
    """The same voxels at the same places, stored in another axis order."""
    turned = nibabel.Nifti1Image(voxels, affine, dtype=voxels.dtype).as_reoriented(np.column_stack([axes, flips]))
    return write(path, np.asanyarray(turned.dataobj), turned.affine)


def write_dicom(folder, voxels, study="1.2.3", modality="MR"):
    """A series that lies where `write` puts the same voxels."""
    import pydicom

    folder.mkdir(parents=True, exist_ok=True)
    for index in range(voxels.shape[2]):
        data = pydicom.Dataset()
        data.file_meta = pydicom.dataset.FileMetaDataset()
        data.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.MRImageStorage, f"{study}.1.{index + 1}"
        data.StudyInstanceUID, data.SeriesInstanceUID, data.Modality = study, f"{study}.1", modality
        data.ImageOrientationPatient, data.PixelSpacing = [-1, 0, 0, 0, -1, 0], [2.5, 2]
        data.ImagePositionPatient = [7, -11, 30 + 4 * index]
        data.set_pixel_data(voxels[..., index].T.copy(), "MONOCHROME2", 16, generate_instance_uid=False)
        data.save_as(folder / f"IM{index}", enforce_file_format=True)
    return folder


def touch(root, *paths):
    """Files with no content, which is all that finding cases needs."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(b"")
    return root


def describe(root, name="dataset.json", **content):
    root.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(json.dumps(content))
    return root / name


def data_set(root, count=2, seed=0, values=(1, 2)):
    for index in range(count):
        write(root / f"imagesTr/c{index}.nii.gz", image(seed + index))
        write(root / f"labelsTr/c{index}.nii.gz", label(values))
    return root
