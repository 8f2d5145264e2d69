"""Names for the kinds of array that pass between modules."""

from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs return arrays of any dtype, so these document intent more than they check it.
Pixels: TypeAlias = NDArray[Any]  # height × width × 3, uint8, RGB
FloatArray: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]  # bool


def mean_over(values: FloatArray, region: Mask) -> float:
    """Of a picture with one channel."""
    return float(cv2.mean(values, region.view(np.uint8))[0])


def softmax(logits: FloatArray, axis: int = -1) -> FloatArray:
    """Probabilities from logits."""
    powers = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis=axis, keepdims=True))
