"""A box or a contact as the user gave it, whatever the file's format."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyproj

from rbsam.data.geodesy import WGS84, reproject
from rbsam.data.source import Shape


@dataclass(frozen=True, eq=False)
class Annotation:
    """One box, shape or point contact, before it is placed on an input.

    Attributes:
        origin: Where the user finds it, such as "contacts.csv, line 4". Messages quote this.
        points: (N, 2) x and y. The box is the one around them, and a single point is a contact.
            Pixel coordinates are edges: (0, 0) is the outer corner of the first pixel.
        name: The contact's name, or the box's class.
        image: The picture that it was drawn on, as its file spells that; empty if it names none.
        crs: The CRS of `points`, or None if they are pixels.
        score: A detector's confidence, or None if the file gives none.
        columns: The user's own columns or properties, by their own headers.
        is_relative: Whether `points` are fractions of the picture's width and height.
        drawn_on: The picture's height and width, where the file records them.
        fits_any_name: Whether `image` is only the name of a label file that was given by itself.
            A single input then takes the box, whatever that input is called.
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

    def __str__(self) -> str:
        return f"{self.origin} ({self.name})" if self.name else self.origin

    @property
    def is_point(self) -> bool:
        """Whether this is a contact without a size."""
        return len(self.points) == 1

    def lonlat(self) -> tuple[float, float] | None:
        """The longitude and latitude of the centre in WGS 84, or None if it is not on the map."""
        if self.crs is None:
            return None
        centre = (self.points.min(axis=0) + self.points.max(axis=0)) / 2
        longitude, latitude = reproject(centre[None], self.crs, WGS84)[0]
        if not (np.isfinite(longitude) and abs(latitude) <= 90):
            return None
        return float(longitude), float(latitude)


def rectangle(edges: Sequence[float] | np.ndarray) -> np.ndarray:
    """The (4, 2) corners of the box x_min, y_min, x_max, y_max."""
    left, top, right, bottom = edges
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)
