"""Gradient training: the loop, its optimiser, objectives, checkpoints and devices."""
