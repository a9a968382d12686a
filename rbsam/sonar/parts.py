"""How a very long waterfall is cut into pictures that viewers and labelling tools can open."""

from rbsam.data.source import Shape

MAX_PINGS_IN_PICTURE = 20_000
MAX_PIXELS_IN_PICTURE = 80_000_000


def part_height(shape: Shape, first_ping: int) -> int:
    """The rows in the picture that begins at `first_ping` of a waterfall of this shape."""
    height, width = shape
    return max(0, min(height - first_ping, MAX_PINGS_IN_PICTURE, MAX_PIXELS_IN_PICTURE // width))
