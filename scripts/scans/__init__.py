"""Files to voxels with an affine and a modality, and masks back to files."""
