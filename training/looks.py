"""Moved to `augmentation`."""

from boneage.training.augmentation import blurred, log_uniform, to_unit_range

__all__ = ["blurred", "log_uniform", "to_unit_range"]
