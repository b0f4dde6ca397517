from boneage.inference.image_names import Folder

__all__ = ["Folder"]
