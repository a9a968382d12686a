"""A box or a contact as the user gave it, whatever the file's format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyproj

from rbsam.data.geodesy import WGS84, reproject
from rbsam.data.source import Shape

MAX_BOXES = 65_535  # a mask numbers its targets in 16 bits
MAX_BYTES = 512 * 2**20  # of one file of boxes
NO_POINTS = np.empty((0, 2))
# What boxes_crs=pixels stands for. `read_boxes` turns it into plain pixels, so no caller sees it.
PIXELS = pyproj.CRS('LOCAL_CS["pixels"]')


@dataclass(frozen=True, eq=False)
class Annotation:
    """One box, shape or point contact, before it is placed on an input.

    Attributes:
        origin: Where the user finds it, such as "contacts.csv, line 4". Messages quote this.
        points: (N, 2) x and y. The box is the one around them, and a single point is a contact.
            Pixel coordinates are edges: (0, 0) is the outer corner of the first pixel.
            There are none if the user's row gives no position.
        name: The contact's name, or the box's class.
        image: The picture that it was drawn on, as its file spells that; empty if it names none.
        crs: The CRS of `points`, or None if they are pixels.
        score: A detector's confidence, or None if the file gives none.
        columns: The user's own columns or properties, by their own headers.
        is_relative: Whether `points` are fractions of the picture's width and height.
        drawn_on: The picture's height and width, where the file records them.
        fits_any_name: Whether `image` is only the name of a label file that was given by itself.
            A single input then takes the box, whatever that input is called.
        fallback_image: Another name of the picture, for when no input is called `image`.
        notes: What was left out or assumed in reading its file, for the user.
        include, exclude: (N, 2) points on the target and beside it, in the units of `points`.
    """

    origin: str
    points: np.ndarray
    name: str = ""
    image: str = ""
    crs: pyproj.CRS | None = None
    score: float | None = None
    columns: dict[str, object] = field(default_factory=dict)
    is_relative: bool = False
    drawn_on: Shape | None = None
    fits_any_name: bool = False
    fallback_image: str = ""
    notes: tuple[str, ...] = ()
    include: np.ndarray = field(default_factory=NO_POINTS.copy)
    exclude: np.ndarray = field(default_factory=NO_POINTS.copy)

    def __str__(self) -> str:
        return f"{self.origin} ({self.name})" if self.name else self.origin

    @property
    def has_position(self) -> bool:
        """Whether the user's row or feature has any coordinates."""
        return len(self.points) > 0

    @property
    def is_point(self) -> bool:
        """Whether this is a contact without a size."""
        return len(self.points) == 1

    def lonlat(self) -> tuple[float, float] | None:
        """The longitude and latitude of the centre in WGS 84, or None if it is not on the map."""
        if self.crs is None or not self.has_position:
            return None
        points = self.points.astype(float)
        if self.crs.is_geographic:  # a shape may lie across the antimeridian
            points[:, 0] = np.unwrap(points[:, 0], period=360)
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        longitude, latitude = reproject(centre[None], self.crs, WGS84)[0]
        if not (np.isfinite(longitude) and abs(latitude) <= 90):
            return None
        return float(longitude - 360 * round(longitude / 360)), float(latitude)


def rectangle(edges: Sequence[float] | np.ndarray) -> np.ndarray:
    """The (4, 2) corners of the box x_min, y_min, x_max, y_max."""
    left, top, right, bottom = edges
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def rectangle_around(x: float, y: float, width: float, height: float) -> np.ndarray:
    """The (4, 2) corners of a box of this size, whose centre is x, y."""
    return rectangle((x - width / 2, y - height / 2, x + width / 2, y + height / 2))


def turned(points: np.ndarray, degrees: float, pivot: np.ndarray | None = None) -> np.ndarray:
    """(N, 2) pixel positions, turned clockwise on the picture about `pivot` or else their mean."""
    if not degrees:
        return points
    pivot = points.mean(axis=0) if pivot is None else pivot
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return pivot + (points - pivot) @ [[cos, sin], [-sin, cos]]


def ellipse(x: float, y: float, x_radius: float, y_radius: float) -> np.ndarray:
    """(72, 2) points on an upright ellipse whose centre is x, y."""
    angles = np.radians(np.arange(0, 360, 5))
    return np.column_stack([x + x_radius * np.cos(angles), y + y_radius * np.sin(angles)])


def recorded_shape(height: Any, width: Any) -> Shape | None:
    """A picture's size as a label file records it. Tools write nothing or 0 for an unknown one."""
    shape = int(float(height or 0)), int(float(width or 0))
    return shape if all(shape) else None
