"""Pictures of an input for people to look at: a part of it, and a target's overlay."""

import numpy as np
import shapely
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from rasterio import features

from rbsam.data.images import MAX_PIXELS
from rbsam.data.source import Source, Window
from rbsam.errors import UserError
from rbsam.outline.window import clip_box, view_around, window_of
from rbsam.survey.input_files import InputFiles
from rbsam.survey.targets import Target

OVERLAY = 800  # pixels on the longer side
OVERLAY_MARGIN = 1.6  # box lengths of seabed on each side
MAGENTA, YELLOW, BLUE = (255, 0, 255), (255, 220, 0), (0, 220, 255)
TINT = 0.15  # of magenta, inside an outline


def read_picture(source: Source, box: ArrayLike | None, longest: int | None) -> np.ndarray:
    """The (H, W) uint8 grey in a box, or of all the source, with no side over `longest` pixels."""
    window = Window(0, 0, *source.shape)
    if box is not None:
        inside = clip_box(np.asarray(box, float), source.shape)
        if inside is None:
            raise UserError(f"The box {box} is outside {source.path}.")
        window = window_of(inside, source.shape)
    longest = longest or max(source.shape)
    scale = min(1, longest / max(window.height, window.width))
    if window.height * window.width * scale**2 > MAX_PIXELS:
        raise UserError(f"{source.path} has over {MAX_PIXELS:,} pixels: give box or longest.")
    return source.view(window, longest)


def overlay_of(target: Target, inputs: InputFiles) -> Image.Image:
    """Read the seabed around a target, and `draw_overlay` on it."""
    source = inputs.hold(inputs.file(target.image).source)
    on_source = inputs.on_source(target)
    window, view = view_around(source, np.asarray(on_source.box), OVERLAY_MARGIN)
    return draw_overlay(on_source, window, view)


def draw_overlay(target: Target, window: Window, view: np.ndarray) -> Image.Image:
    """An RGB picture of a window, with an outline in magenta, its shadow blue and its box yellow.

    Args:
        target: What to draw.
        window: The part of the target's input that `view` shows.
        view: (h, w) uint8 grey, at any scale.
    """
    zoom = OVERLAY / max(view.shape)
    height, width = (max(1, round(side * zoom)) for side in view.shape)
    image = Image.fromarray(view).resize((width, height)).convert("RGB")
    origin = np.array([window.left, window.top])
    scale = np.array([width / window.width, height / window.height])
    shapes = [target.in_pixels, target.shadow_in_pixels]
    outline, shadow = shapely.transform(shapes, lambda xy: (xy - origin) * scale)

    pen = ImageDraw.Draw(image)
    for ring in shapely.get_rings(shapely.get_parts(shadow)):
        pen.line(shapely.get_coordinates(ring).ravel().tolist(), BLUE)
    if not outline.is_empty:
        tint = features.rasterize(
            [(outline, round(255 * TINT))], out_shape=(height, width), dtype="uint8"
        )
        image.paste(MAGENTA, mask=Image.fromarray(tint))
        for ring in shapely.get_rings(shapely.get_parts(outline)):
            pen.line(shapely.get_coordinates(ring).ravel().tolist(), MAGENTA, width=2)
    if target.box is not None:
        corners = (target.box.reshape(2, 2) - origin) * scale
        pen.rectangle(corners.ravel().tolist(), outline=YELLOW)
    return image
