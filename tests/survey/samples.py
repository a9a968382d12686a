"""Tiny survey files in the real formats, and a stand-in for the model."""

import shutil
from types import SimpleNamespace

import numpy as np
import pyproj
import pyxtf
import rasterio
from affine import Affine

from rbsam.outline.window import box_around, window_of
from rbsam.sonar.xtf_writer import file_header, ping_packet
from rbsam.survey.results import CONTENTS
from rbsam.survey.survey import IncompleteError, Survey

GEOD = pyproj.Geod(ellps="WGS84")
ORIGIN = (-68.8, 48.4)
UTM = Affine(0.25, 0, 512_000, 0, -0.25, 5_365_000)
BOX = (170, 130, 230, 170)


def bright(window, box):
    """The stand-in: whatever is bright is wreck."""
    return window > 150, 0.9


def filled(window, box):
    """Another: the whole box is wreck."""
    mask = np.zeros(window.shape, bool)
    mask[int(box[1]) : int(box[3]) + 1, int(box[0]) : int(box[2]) + 1] = True
    return mask, 0.5


def model(outliner=bright):
    """A stand-in as a predictor."""

    def encode(view, _):
        return SimpleNamespace(outline=lambda prompt, _: outliner(view, np.array(prompt.box)))

    locator = SimpleNamespace(find=nearest_bright)
    device = SimpleNamespace(type="cpu")
    return SimpleNamespace(
        outline=outliner, encode=encode, views=(), tighten=False, locator=locator, device=device
    )


def nearest_bright(source, point):
    """A stand-in for the locator: the box of whatever is bright within 60 pixels of a point."""
    window = window_of(np.concatenate([point - 60, point + 60]), source.shape)
    found = np.argwhere(source.view(window, 2048) > 150)[:, ::-1] + (window.left, window.top)
    box = box_around(found, found + 1) if len(found) else np.concatenate([point - 5, point + 5])
    return SimpleNamespace(
        box=box.astype(float), is_target=len(found) > 0, cut_chance=None, hint_over=lambda *_: 0
    )


def seabed(shape=(300, 400)):
    """Dark noise, with a bright 40 x 20 wreck inside BOX."""
    pixels = np.random.default_rng(0).integers(20, 80, shape, np.uint8)
    pixels[140:160, 180:220] = 230
    return pixels


def write_tiff(path, pixels, transform=UTM, crs="EPSG:32619", shape=None, at=(0, 0), **profile):
    """A GeoTIFF; with `shape`, a sparse one that holds the pixels at (row, column)."""
    height, width = shape or pixels.shape
    profile |= {"transform": transform, "crs": crs, "tiled": True, "sparse_ok": True}
    with rasterio.open(path, "w", "GTiff", width, height, 1, dtype=pixels.dtype, **profile) as tiff:
        tiff.write(pixels, 1, window=rasterio.windows.Window(*at[::-1], *pixels.shape[::-1]))
    return path


def run(root, boxes, folder, outliner=bright, crs=None, xtf=None, point_size=None, **settings):
    """The whole pipeline on a file or a folder, over earlier results: the targets and the plan."""
    for path in (folder / name for name in CONTENTS):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    with Survey(root, input_crs=crs, xtf=xtf and vars(xtf), **settings) as survey:
        plan = survey.place(boxes, point_size=point_size)
        with survey.open_results(folder, plan) as results:
            try:
                return survey.outline(plan, model(outliner), results=results), plan
            except IncompleteError as error:
                plan.failures = error.failures
                return error.targets, plan


def lonlat(along, across, heading=30.0):
    """The point so many metres along the simulated line, and to starboard of it."""
    azimuth = heading + np.degrees(np.arctan2(across, along))
    return GEOD.fwd(*ORIGIN, azimuth, np.hypot(along, across))[:2]


def metres_from(target, point):
    return GEOD.inv(target.fields["longitude"], target.fields["latitude"], *point)[2]


def write_xtf(
    path,
    edit=lambda number, ping: None,
    pings=200,
    channels=((1, 400), (2, 400)),
    packets=None,
    ranges=lambda number: 40.0,
    near_first=False,
    nav_units=3,
    dtype="<u2",
):
    """A line heading 30 degrees, 0.25 m a ping, 8 m up, with 400 samples a side.

    A bright 12 x 4 m wreck lies 25 m along and 14 m to starboard, a second one 25 m along and
    20 m to port. `channels` are (type, kHz); those below 400 kHz hear no wreck. `packets` groups
    the channel numbers, and `edit` may change each ping's header.
    """
    rng, records = np.random.default_rng(0), [file_header(channels, dtype, nav_units)]
    for number in range(pings):
        along = (number + 0.5) * 0.25
        slant = (np.arange(400) + 0.5) * ranges(number) / 400
        ground = np.sqrt(np.maximum(slant**2 - 8**2, 0))
        for group in packets or [range(len(channels))]:
            samples = {}
            for channel in group:
                side, frequency = channels[channel]
                echo = rng.integers(50, 80, 400) * (slant > 8) + 1
                if abs(along - 25) < 6 and frequency >= 400:
                    echo[abs(ground - (20 if side == 1 else 14)) < 2] = 250
                order = -1 if side == 1 and not near_first else 1
                samples[channel] = echo[::order].astype(dtype)
            ping = pyxtf.XTFPingHeader()
            ping.PingNumber = number
            ping.SensorXcoordinate, ping.SensorYcoordinate = lonlat(along, 0)
            ping.SensorHeading, ping.SensorPrimaryAltitude = 30, 8
            ping.Second, ping.HSeconds = divmod(10 * number, 100)
            ping.SensorSpeed = 2.5 * 3600 / 1852
            edit(number, ping)
            records.append(ping_packet(ping, samples, ranges(number)))
    path.write_bytes(b"".join(records))
    return path
