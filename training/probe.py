"""The input by which an engine proves itself: the demo's composite hand, which is nobody's.

It has to be a sharp hand. On anything else the cascade's answer moves thirty times as far with rounding.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boneage.inference.crops import Hand, HandFrame, cut_crops
from boneage.inference.detector import letterbox
from boneage.inference.manifest import Preprocessing

_HAND = Path(__file__).parents[1] / "node" / "demo-hand.png"
_FRAME = HandFrame(x=365, y=788, reach_px=545, turn_degrees=1)


def for_detector(side_px: int) -> NDArray[np.float32]:
    return letterbox(np.asarray(Image.open(_HAND)), side_px)[0]


def for_cascade(preprocessing: Preprocessing) -> NDArray[np.float32]:
    return cut_crops(np.asarray(Image.open(_HAND)), _FRAME, preprocessing)


def for_regional(preprocessing: Preprocessing) -> dict[str, NDArray[np.float32]]:
    return Hand.of(np.asarray(Image.open(_HAND)), _FRAME, preprocessing).region_crops()
