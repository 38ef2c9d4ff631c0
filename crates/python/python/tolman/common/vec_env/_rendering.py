"""Pictures of vector environments."""

import math
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray


def tile_images(images: Sequence[Any]) -> NDArray[Any]:
    """Pictures of one size as a grid, row by row, that is at least as tall as wide in cells."""
    if any(image is None for image in images):
        raise ValueError("an environment with render_mode='rgb_array' returned no picture")
    rows = math.ceil(math.sqrt(len(images)))
    columns = math.ceil(len(images) / rows)
    cells = [*images, *[np.zeros_like(images[0])] * (rows * columns - len(images))]
    return np.vstack([np.hstack(cells[row * columns :][:columns]) for row in range(rows)])


def show(image: NDArray[Any]) -> None:
    """Shows an RGB picture in a window."""
    # pygame comes first because OpenCV is often installed without its windows.
    if find_spec("pygame"):
        pygame = import_module("pygame")
        picture = pygame.surfarray.make_surface(image.swapaxes(0, 1))
        pygame.display.init()
        window = pygame.display.get_surface()
        if window is None or window.get_size() != picture.get_size():
            window = pygame.display.set_mode(picture.get_size())
        window.blit(picture, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
    elif find_spec("cv2"):
        cv2 = import_module("cv2")
        cv2.imshow("tolman", image[..., ::-1])
        cv2.waitKey(1)
    else:
        raise ImportError("showing pictures needs pygame or OpenCV: pip install pygame-ce")
