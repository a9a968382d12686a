"""A sighting's heights along its length, as a small bar chart."""

from dataclasses import dataclass

import numpy as np

from rbsam.survey.targets import Target

WIDTH, HEIGHT = 200, 50  # of the bars' area, in the units of the drawing
MOST_BARS = 50
FEWEST_PINGS = 6  # fewer make no profile


@dataclass(frozen=True)
class Profile:
    """Bars that stand on y = 0, as SVG path data, and the metres at the ends of the two axes."""

    measured: str
    lower_bounds: str
    length_m: float
    height_m: float


def draw_profile(target: Target) -> Profile | None:
    """Each bar is the greatest height on its part of the target. None if there is too little."""
    if len(target.profile) < FEWEST_PINGS or not (target.length_m and target.height_m):
        return None
    count = min(MOST_BARS, len(target.profile) // 2)
    highest = {}
    for point in sorted(target.profile, key=lambda point: point.height_m):
        highest[int(np.clip(point.along_m / target.length_m * count, 0, count - 1))] = point
    top = max(target.height_m, *(point.height_m for point in highest.values()))
    bars = {False: "", True: ""}
    for number, point in highest.items():
        left, right = number * WIDTH / count, (number + 1) * WIDTH / count
        y = -HEIGHT * point.height_m / top
        bars[point.is_lower_bound] += f"M{left:.0f},0V{y:.0f}H{right:.0f}V0Z"
    return Profile(bars[False], bars[True], target.length_m, top)
