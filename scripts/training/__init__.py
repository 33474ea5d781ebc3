"""The trainer, its stages and checkpoints, and the bundle that a run ends in."""
