"""The objectives: tensors in, a loss out."""
