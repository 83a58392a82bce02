"""What images cost, and which of them an API accepts."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class ImageLimits:
    """What a model's API accepts in one request."""

    count: int = 100
    chars: int = 5 * 1024 * 1024
    """Of base64, for each image."""
    total_chars: int = 24 * 1024 * 1024
    edge: int = 8000
    crowd: int = 20
    crowded_edge: int = 2000
    """The longest edge when a request has more than `crowd` images."""
    pages: int = 100
    """Of all its PDFs."""


def _scaled(width: int, height: int, edge: int) -> tuple[float, float]:
    scale = min(1, edge / max(width, height, 1))
    return width * scale, height * scale


def by_scaled_area(width: int, height: int) -> int:
    return min(1600, math.ceil(math.prod(_scaled(width, height, 1568)) / 750))


def by_patches_of_28(width: int, height: int) -> int:
    return min(4784, math.prod(math.ceil(side / 28) for side in _scaled(width, height, 2576)))


def by_patches_of_32(width: int, height: int) -> int:
    return math.ceil(min(2500, math.ceil(width / 32) * math.ceil(height / 32)) * 1.2)


def by_tiles(width: int, height: int) -> int:
    return 258 * math.prod(math.ceil(side / 768) for side in _scaled(width, height, 3072))
