"""Heights from shadows against the simulator's truth, and shadows against people's masks.

python benchmarks/heights.py [--seed 1000] [--targets 200] [--model] [--masks FOLDER]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from rasterio import features

import rbsam
from rbsam.data.geodesy import direction
from rbsam.data.source import ArraySource
from rbsam.sonar.line import SonarLine
from rbsam.sonar.simulator.lines import Recording, SimulatedLine, record_line
from rbsam.sonar.simulator.site import SimulatedSite, SimulatedWreck
from rbsam.survey.heights import measure_height

TARGETS_PER_SEABED = 10


def as_shape(mask: np.ndarray) -> shapely.MultiPolygon:
    shapes = features.shapes(mask.astype(np.uint8), mask)
    return shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes])


def trials(seed: int, count: int, folder: Path) -> Iterator[tuple]:
    """Lines over one random wreck each, with its true outline, height and `pings_showing_top`."""
    for number in range(seed, seed + count):
        rng = np.random.default_rng(number)
        slant_range = rng.choice([30, 50, 75, 100])
        altitude = slant_range * rng.uniform(0.1, 0.25)
        length = rng.uniform(6, min(35, 0.45 * slant_range))
        height = min(length * rng.uniform(0.06, 0.2), 0.45 * altitude)
        across = rng.uniform(altitude + length / 2, 0.85 * slant_range - length / 2)
        east, north = rng.uniform(-30, 30, 2)
        wreck = SimulatedWreck(
            "",
            east + across * rng.choice([-1, 1]),
            north,
            length,
            height,
            rng.uniform(0, 360),
            number,
        )
        if (number - seed) % TARGETS_PER_SEABED == 0:
            site = SimulatedSite([], number)
        site.wrecks = (wreck,)
        line = SimulatedLine(
            start=(east, north - length - 3),
            heading=0,
            length=2 * length + 6,
            altitude=altitude,
            slant_range=float(slant_range),
            samples=1024,
            ping_spacing=slant_range / 400,
            noise=rng.uniform(0.08, 0.3),
            seed=number,
        )
        recording = record_line(site, line)
        recording.write_xtf(folder / f"{number}.xtf")
        pings = pings_showing_top(site, recording)
        yield folder / f"{number}.xtf", as_shape(recording.hulls > 0), height, pings


def pings_showing_top(site: SimulatedSite, recording: Recording) -> int:
    """In how many pings the shadow on the seabed comes from about the wreck's highest point."""
    (wreck,) = site.wrecks
    across = wreck.east - recording.line.start[0]
    ground = abs(across) + np.arange(-wreck.reach, wreck.reach, 0.04)
    abeam = direction(recording.heading + np.copysign(90, across))
    points = recording.position[:, :, None] + abeam[:, :, None] * ground
    surface, hulls = site.surface_at(points[:, 0], points[:, 1])
    heights = surface.height * hulls
    casters = (hulls * ground / (recording.altitude[:, None] - heights)).argmax(axis=1)
    casting = heights[np.arange(len(heights)), casters]
    return int((casting > wreck.height - tolerance(wreck.height)).sum())


def tolerance(height: np.ndarray | float) -> np.ndarray:
    return np.maximum(0.1 * height, 0.2)


def report_heights(seed: int, count: int, uses_model: bool) -> None:
    predictor = rbsam.load_predictor() if uses_model else None
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for path, outline, truth, pings in trials(seed, count, Path(folder)):
            if predictor:
                with rbsam.Survey(path) as survey:
                    outline = survey.outline(outline.buffer(4).bounds, predictor)[0].in_pixels
            found = measure_height(SonarLine(path), outline)
            figures = found.height_m or 0, found.error_m or 0
            rows.append((truth, pings, *figures, found.is_lower_bound, found.is_end_on))
    truth, pings, height, error, is_bound, is_end_on = np.array(rows).T
    miss, is_whole = height - truth, is_bound == 0
    groups = {
        "all whole shadows": is_whole,
        "not flagged end_on": is_whole & (is_end_on == 0),
        "top in 5 or more pings": is_whole & (pings >= 5),
        "top in 1 to 4 pings": is_whole & (pings > 0) & (pings < 5),
        "top's shadow on the wreck": is_whole & (pings == 0),
    }
    for name, chosen in groups.items():
        if chosen.any():
            print(
                f"{name}: {chosen.sum()}, within 10% or 0.2 m "
                f"{(np.abs(miss) <= tolerance(truth))[chosen].sum()}, "
                f"too high {(miss > tolerance(truth))[chosen].sum()}, "
                f"within height_error_m {(np.abs(miss) <= error)[chosen].sum()}, "
                f"median error {np.median(miss[chosen]):+.2f} m"
            )
    print(f"lower bounds: {(~is_whole).sum()}, of which {(miss <= 0)[~is_whole].sum()} hold")


def report_shadows(folder: Path) -> None:
    """`folder` holds wrecks/images, wrecks/masks and wreck-shadows."""
    scores = []
    for path in sorted((folder / "wreck-shadows").glob("*.png")):
        truth = np.asarray(Image.open(path)) > 0
        source = ArraySource(np.asarray(Image.open(folder / "wrecks/images" / path.name)))
        labels = np.asarray(Image.open(folder / "wrecks/masks" / path.name))
        found = np.zeros(truth.shape, bool)
        for label in np.unique(labels[labels > 0]):
            shadow = measure_height(source, as_shape(labels == label)).shadow
            if not shadow.is_empty:
                found |= features.rasterize([shadow], truth.shape) > 0
        scores.append((found & truth).sum() / (found | truth).sum())
        print(f"{path.name}: {100 * scores[-1]:.1f}")
    print(f"mean IoU of the shadows: {100 * np.mean(scores):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000, help="0 to 999 served for tuning")
    parser.add_argument("--targets", type=int, default=200)
    parser.add_argument("--model", action="store_true", help="use the model's outlines")
    parser.add_argument("--masks", type=Path, help="score shadows on this folder instead")
    options = parser.parse_args()
    if options.masks:
        report_shadows(options.masks)
    else:
        report_heights(options.seed, options.targets, options.model)
