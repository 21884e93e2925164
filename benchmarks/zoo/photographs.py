"""Inputs for classifiers and detectors, cut from the photographs that come with scikit-image."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SIDE = 224
CALIBRATION_PHOTOGRAPHS = ("astronaut.png", "coffee.png", "camera.png", "gravel.png")
UNSEEN_PHOTOGRAPHS = ("chelsea.png", "rocket.jpg", "motorcycle_left.png", "coins.png", "brick.png", "grass.png")


def crops(
    names: Sequence[str], count: int, seed: int, size: tuple[int, int] = (SIDE, SIDE)
) -> list[NDArray[np.float32]]:
    """Of half to all of the largest that fits, from each photograph in turn. `size` is the width and the height."""
    folder = Path(str(metadata.distribution("scikit-image").locate_file("skimage/data")))
    photographs = [Image.open(folder / name).convert("RGB") for name in names]
    rng = np.random.default_rng(seed)
    images = []
    for index in range(count):
        photograph = photographs[index % len(photographs)]
        zoom = min(photograph.width / size[0], photograph.height / size[1]) * rng.uniform(0.5, 1)
        width, height = (int(extent * zoom) for extent in size)
        left, top = (int(rng.integers(room + 1)) for room in (photograph.width - width, photograph.height - height))
        pixels = np.asarray(photograph.crop((left, top, left + width, top + height)).resize(size))
        images.append(((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype(np.float32, order="C"))
    return images
