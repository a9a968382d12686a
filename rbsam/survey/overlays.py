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

# An overlay has a palette, which makes its file four times quicker to write than one in RGB. It
# holds greys, then tinted greys, then the colours of the lines.
GREYS, TINTED_GREYS = 168, 85
OUTLINE_PEN, SHADOW_PEN, BOX_PEN = 253, 254, 255
PALETTE = np.concatenate(
    [
        np.linspace((0, 0, 0), 255, GREYS),
        np.linspace((0, 0, 0), 255, TINTED_GREYS) * (1 - TINT) + np.multiply(MAGENTA, TINT),
        [MAGENTA, BLUE, YELLOW],
    ]
)
GREY_ENTRIES = np.linspace(0, GREYS - 1, 256).round().tolist()  # for each grey from 0 to 255
TINTED_ENTRIES = np.linspace(GREYS, GREYS + TINTED_GREYS - 1, 256).round().tolist()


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
    """A palette picture of a window, with an outline magenta, its shadow blue and its box yellow.

    Args:
        target: What to draw.
        window: The part of the target's input that `view` shows.
        view: (h, w) uint8 grey, at any scale.
    """
    zoom = OVERLAY / max(view.shape)
    height, width = (max(1, round(side * zoom)) for side in view.shape)
    grey = Image.fromarray(view).resize((width, height))
    origin = np.array([window.left, window.top])
    scale = np.array([width / window.width, height / window.height])
    shapes = [target.in_pixels, target.shadow_in_pixels]
    outline, shadow = shapely.transform(shapes, lambda xy: (xy - origin) * scale)

    image = grey.point(GREY_ENTRIES)
    if not outline.is_empty:
        inside = features.rasterize([(outline, 255)], out_shape=(height, width), dtype="uint8")
        image.paste(grey.point(TINTED_ENTRIES), mask=Image.fromarray(inside))
    pen = ImageDraw.Draw(image)
    for shape, entry, thickness in ((shadow, SHADOW_PEN, 1), (outline, OUTLINE_PEN, 2)):
        for ring in shapely.get_rings(shapely.get_parts(shape)):
            pen.line(shapely.get_coordinates(ring).ravel().tolist(), entry, thickness)
    if target.box is not None:
        corners = (target.box.reshape(2, 2) - origin) * scale
        pen.rectangle(corners.ravel().tolist(), outline=BOX_PEN)
    image.putpalette(PALETTE.round().astype(np.uint8).tobytes())
    return image
