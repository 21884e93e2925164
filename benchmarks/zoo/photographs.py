"""Inputs for ImageNet classifiers, cut from the photographs that come with scikit-image."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SIDE = 224


def crops(names: Sequence[str], count: int, seed: int) -> list[NDArray[np.float32]]:
    """Squares of half to all of a photograph's shorter side, from each photograph in turn."""
    folder = Path(str(metadata.distribution("scikit-image").locate_file("skimage/data")))
    photographs = [Image.open(folder / name).convert("RGB") for name in names]
    rng = np.random.default_rng(seed)
    images = []
    for index in range(count):
        photograph = photographs[index % len(photographs)]
        side = int(min(photograph.size) * rng.uniform(0.5, 1))
        left, top = (int(rng.integers(extent - side + 1)) for extent in photograph.size)
        pixels = np.asarray(photograph.crop((left, top, left + side, top + side)).resize((SIDE, SIDE)))
        images.append(((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype(np.float32, order="C"))
    return images
