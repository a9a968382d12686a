"""A simulated seabed with wrecks on it. Positions are metres east and north of its middle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from scipy import ndimage

from rbsam.data.geodesy import from_metres
from rbsam.data.scene import Seabed, Surface, Wreck, rotate

ORIGIN = np.array([-83.0, 45.0])  # the longitude and latitude of every site's middle
DEPTH = 28.0  # metres of water
SEABED_SIDE, SEABED_CELL = 160.0, 0.16  # metres. Beyond this square the seabed is mirrored
RELIEF = 50.0  # metres for each unit of the scene's heights: the rocks stand up to 0.5 m high
WRECK_CELL = 0.08  # metres


@dataclass(frozen=True)
class SimulatedWreck:
    """A wreck with a known size.

    Attributes:
        name: What the sample's tables call it.
        east: Metres from the middle of the site to its own.
        north: Likewise.
        length: Metres from stern to bow, before any break. `footprint` has the exact shape.
        height: Metres from the seabed to its highest point.
        heading: Of its bow, in degrees clockwise from north.
        seed: Chooses its shape, fittings and decay.
    """

    name: str
    east: float
    north: float
    length: float
    height: float
    heading: float
    seed: int = 0

    @property
    def reach(self) -> float:
        """Half the side of a square around its middle that holds the hull and the debris."""
        return 0.6 * self.length

    @cached_property
    def grids(self) -> tuple[Surface, np.ndarray]:
        """Its surface in metres and the hull's bool mask; rows run north, and columns east."""
        ship = Wreck.draw(np.random.default_rng(self.seed))
        steps = np.arange(-self.reach, self.reach, WRECK_CELL, dtype=np.float32) + WRECK_CELL / 2
        east, north = np.meshgrid(steps, steps)
        along, across = rotate(east, north, np.radians(90 - self.heading))
        surface = Surface(np.zeros_like(east), np.ones_like(east))
        scale = ship.length / self.length
        is_hull = ship.lay_on(surface, along * scale, across * scale)
        height = surface.height * np.float32(self.height / surface.height.max())
        return Surface(height, surface.backscatter), is_hull

    @cached_property
    def footprint(self) -> shapely.Polygon:
        """The convex hull of the seabed that it covers, without the debris."""
        rows, columns = np.nonzero(self.grids[1])
        offsets = (np.column_stack([columns, rows]) + 0.5) * WRECK_CELL - self.reach
        return shapely.convex_hull(shapely.linestrings(offsets + np.array([self.east, self.north])))

    @property
    def lonlat(self) -> np.ndarray:
        """(2,) the longitude and latitude of the footprint's centre."""
        return from_metres(shapely.get_coordinates(self.footprint.centroid), ORIGIN)[0]


class SimulatedSite:
    """Mud, rippled gravel and rocks around some wrecks.

    Args:
        wrecks: What lies there.
        seed: Chooses the seabed.
    """

    def __init__(self, wrecks: Sequence[SimulatedWreck], seed: int = 0) -> None:
        self.wrecks = tuple(wrecks)
        rng = np.random.default_rng(seed)
        seabed = Seabed.draw(rng)
        seabed = replace(
            seabed,
            ripple_wavelength=rng.uniform(1.2, 2.0) / SEABED_SIDE,
            ripple_slope=rng.uniform(0.2, 0.6),
            patch_contrast=rng.uniform(0.2, 0.45),
            rockiness=rng.uniform(0.2, 0.6),
        )
        steps = np.arange(0, 1, SEABED_CELL / SEABED_SIDE, dtype=np.float32)
        surface = seabed.surface(rng, *np.meshgrid(steps, steps))
        self._seabed = Surface(RELIEF * surface.height, surface.backscatter)

    def surface_at(self, east: np.ndarray, north: np.ndarray) -> tuple[Surface, np.ndarray]:
        """The surface at some points, and the uint8 number of the hull at each, from 1, or 0."""
        cells = (np.stack([north, east]) + SEABED_SIDE / 2) / SEABED_CELL
        height, backscatter = (
            ndimage.map_coordinates(grid, cells, order=1, mode="mirror") for grid in self._seabed
        )
        hulls = np.zeros(east.shape, np.uint8)
        for number, wreck in enumerate(self.wrecks, 1):
            is_near = np.maximum(abs(east - wreck.east), abs(north - wreck.north)) < wreck.reach
            offsets = np.stack([north[is_near] - wreck.north, east[is_near] - wreck.east])
            surface, is_hull = wreck.grids
            cell = tuple(
                ((offsets + wreck.reach) / WRECK_CELL).astype(int).clip(0, len(is_hull) - 1)
            )
            is_covered = surface.height[cell] != 0
            height[is_near] = np.where(is_covered, surface.height[cell], height[is_near])
            backscatter[is_near] *= surface.backscatter[cell]
            hulls[is_near] = np.where(is_hull[cell], number, hulls[is_near])
        return Surface(height, backscatter), hulls
