"""What MONAI Label and MONAI Deploy need beyond the configs."""
