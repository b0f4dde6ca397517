"""A folder of images and its label file, as people save them, to checked cases."""

from boneage.training.labels.cases import LabelError, read_cases
from boneage.training.labels.split import folds_by_patient, split_by_patient

__all__ = ["LabelError", "folds_by_patient", "read_cases", "split_by_patient"]
