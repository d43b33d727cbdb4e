"""How MNIST frames a digit: scaled to fit a box, with its centre of mass in the middle of the picture."""

import numpy as np
from PIL import Image

MNIST_BOX = 20  # Pixels.
FAINT = 0.25  # Of the strongest ink. What is fainter may be the paper's grain or a shadow.


def digit_box(images: np.ndarray) -> int:
    """The side of the box in which a set's pictures are framed, or 0 if they are not framed as MNIST's are."""
    sample = [image for image in images[:200] if image.any()]
    if not sample or np.quantile([np.abs(_offset(image)).max() for image in sample], 0.9) > 0.51:
        return 0
    box = int(np.median([max(_cropped(image, 0).shape) for image in sample]))
    return box if box < min(images.shape[1:]) else 0


def framed(ink: np.ndarray, shape: tuple[int, int], box: int) -> np.ndarray:
    """A picture of any size, light on black, framed in one of `shape`. One that is so already stays as it is."""
    if not ink.any():
        return np.zeros(shape, np.float32)
    digit = _cropped(ink, 0)
    if max(digit.shape) != box:
        digit = _cropped(ink, FAINT * ink.max())
        height, width = (max(1, round(side * box / max(digit.shape))) for side in digit.shape)
        digit = np.asarray(Image.fromarray(digit.astype(np.float32)).resize((width, height))).clip(0)
        digit = digit * 255 / digit.max()
    picture = np.pad(digit, [(0, whole - side) for whole, side in zip(shape, digit.shape, strict=True)])
    shift = np.clip(np.rint(-_offset(picture)), 0, np.subtract(shape, digit.shape))
    return np.roll(picture, shift.astype(int), (0, 1)).astype(np.float32)


def _cropped(ink: np.ndarray, threshold: float) -> np.ndarray:
    rows, columns = (np.flatnonzero((ink > threshold).any(axis)) for axis in (1, 0))
    return ink[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def _offset(ink: np.ndarray) -> np.ndarray:
    """From the middle to the centre of mass. MNIST's middle is the pixel (14, 14), counting from 0."""
    profiles = ink.sum(1, np.float64), ink.sum(0, np.float64)
    return np.array([np.average(np.arange(len(mass)), weights=mass) - len(mass) // 2 for mass in profiles])
