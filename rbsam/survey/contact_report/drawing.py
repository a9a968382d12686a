"""What the map and the snippets share: shapes as SVG paths, and scale bars."""

import math

import shapely

TOLERANCE = 0.3  # of a drawing's unit, which is about a screen pixel


def svg_path(shape: shapely.Geometry, zoom: float = 1) -> str:
    """Lines or polygons as SVG path data, fine enough to be enlarged by `zoom`."""
    parts = shapely.get_parts(shape.simplify(TOLERANCE / zoom))
    is_area = shapely.get_dimensions(shape) == 2
    decimals = 1 + max(0, round(math.log10(zoom)))
    commands = []
    for line in shapely.get_rings(parts) if is_area else parts:
        points = shapely.get_coordinates(line).round(decimals).tolist()
        commands.append("M" + " ".join(f"{x},{y}" for x, y in points) + ("Z" if is_area else ""))
    return "".join(commands)


def round_length(longest: float) -> float:
    """The greatest of 1, 2 and 5 times a power of ten that is no more than `longest`."""
    power = 10.0 ** math.floor(math.log10(longest))
    return max(step * power for step in (1, 2, 5) if step == 1 or step * power <= longest)
