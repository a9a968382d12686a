"""rbsam from Python, without Hydra."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike
lazy from omegaconf import OmegaConf

from rbsam.backbones.adapter import open_adapter
from rbsam.backbones.backbone import Backbone, as_backbone
from rbsam.backbones.checkpoints import find_checkpoint
from rbsam.backbones.repeats import Extra
from rbsam.data.files import user_path
from rbsam.data.grey import Reading, check_shape, to_grey
from rbsam.data.samples import Sample
from rbsam.detection import MIN_SCORE
from rbsam.errors import UserError
from rbsam.gtee.score import Score
from rbsam.gtee.selection import Selection
from rbsam.locations import ROOT, cache_folder
from rbsam.measure.measurement import MeasuringContext
from rbsam.measure.selection import SelectionMethod
from rbsam.outline.views import Views, as_views, tightens
from rbsam.store import Store
lazy from rbsam.detection.detector import Detector, load_detector
lazy from rbsam.outline.predictor import Predictor
lazy from rbsam.outline.stand_in import StandIn
lazy from rbsam.survey.outlining import IncompleteError
lazy from rbsam.survey.results import merged
lazy from rbsam.survey.survey import Survey
lazy from rbsam.survey.targets import Target

log = logging.getLogger(__name__)

type PathLike = str | os.PathLike[str]
type Image = ArrayLike | PathLike


def select_block(
    images: Iterable[Image],
    backbone: str | Backbone = "vit_b",
    *,
    score: Score | None = None,
    robust: bool = False,
    fast: bool = False,
    band: int | None = None,
    polarity: str = "normal",
    weights: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    cache_dir: PathLike | None = None,
) -> Selection:
    """Run GTEE on all of `images`, which are arrays or paths. See `.block` and `.confidence`.

    `robust` and `fast` do what the experiments of those names do. `precision` is fp32, fp16 or
    bf16; auto is the paper's or, if `fast`, the fastest that the device has. `band` and
    `polarity` say how the images are read, as the settings of those names do.
    """
    is_colour = isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4
    if is_colour or isinstance(images, str | os.PathLike):
        raise UserError("select_block takes a list of images, not a single one.")
    samples = [_sample(index, image, Reading(band, polarity)) for index, image in enumerate(images)]
    if not samples:
        raise UserError("select_block needs at least one image.")
    backbone = as_backbone(backbone, weights)
    context = _measuring_context(backbone, device, cache_dir)
    context = replace(context, precision="fastest" if fast and precision == "auto" else precision)
    score = score or Score(eps=backbone.eps, nu=backbone.nu, lam=backbone.lam)
    structured = _experiment("robust")["structured"] if robust else None
    method = SelectionMethod(score, structured=structured, race=fast)
    return method.choose(context, samples).selection


def load_predictor(
    backbone: str | Backbone | None = None,
    repeat: int | str | Sequence[Extra] | None = "auto",
    *,
    fast: bool = False,
    tighten: bool | None = None,
    image_size: int | None = None,
    adapter: PathLike | None = None,
    weights: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    cache_dir: PathLike | None = None,
    stand_in: bool = True,
) -> Predictor:
    """Load the model of `segment`, which is also a stand-in for segment-anything's `SamPredictor`.

    Args:
        backbone: A name or a Backbone. The default is SAM 2.1-tiny; but it is the paper's ViT-B if
            `repeat`, `image_size`, `adapter` or `weights` is given.
        repeat: A block, several, "paper", or None for no repeat. "auto" is an adapter's own repeat,
            or else the paper's block if the backbone has one.
        fast: `segment` looks at each box in fewer or smaller views.
        tighten: Whether `segment` has the locator tighten each box and flag empty ones. The
            default is to do so for SAM 2.1's fused views.
        image_size: The encoder's input. If it is given, `segment` makes the paper's single pass.
        adapter: An adapter.safetensors. It asks for the single pass too, at its own input size.
        weights: A file to use in place of the backbone's download.
        device: auto, cpu, gpu, mps, cuda, or one card such as cuda:1.
        precision: fp32, fp16 or bf16. auto is the fastest that the device has.
        cache_dir: The store's folder.
        stand_in: Whether it offers `set_image` and `predict`, as a `SamPredictor` does. They need
            segment-anything, which takes as long to import as torch. Outlining does not need them.
    """
    if fast and (image_size or adapter):
        raise UserError("fast=True sets its own input; leave out image_size and adapter.")
    repeat_name = repeat if isinstance(repeat, str) else None
    if backbone is None:
        is_default = repeat_name == "auto" and not (image_size or adapter or weights)
        backbone = "sam2_tiny" if is_default else "vit_b"
    context = _measuring_context(as_backbone(backbone, weights), device, cache_dir)
    trained = open_adapter(user_path(adapter), context.checkpoint) if adapter else None
    if trained and repeat_name in ("auto", "paper"):
        repeat = trained.provenance.repeat
    elif repeat_name == "auto":
        repeat = context.checkpoint.backbone.block
    blocks = context.checkpoint.backbone.as_repeat(repeat)
    kind = StandIn if stand_in else Predictor
    predictor = kind.load(context.checkpoint, blocks, image_size, trained, str(device), precision)
    if not (image_size or trained):
        predictor.views = _views("fast" if fast else "best", context.checkpoint.backbone)
    predictor.tighten = tightens(tighten, context.checkpoint.backbone, predictor.views)
    return predictor


def segment(
    image: Image,
    boxes: ArrayLike | None = None,
    predictor: Predictor | None = None,
    *,
    point: ArrayLike | None = None,
    include: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    **settings: Any,
) -> list[Target]:
    """Outline and measure targets on one image, as `rbsam segment` does.

    The command's notes, on what it assumed of the input, are logged as warnings.

    Args:
        image: A picture, a GeoTIFF or an XTF line by its path, or an array of pixels.
        boxes: (4,) or (N, 4) pixel edges x_min, y_min, x_max, y_max.
        predictor: The model. The default is `load_predictor()`, loaded for this call.
        point: In place of boxes, x, y on or beside a target; or (N, 2), for as many targets.
        include, exclude: (N, 2) points on a lone target, and beside it.
        **settings: Those of `Survey`: input_crs, pixel_size, band, polarity and xtf.

    Returns:
        One target for each box or point, in the same order.
    """
    if boxes is not None and point is not None:
        raise UserError("Give either boxes or point, not both.")
    with Survey(_path_or_array(image), **settings) as survey:
        survey.source()  # an unreadable file is refused before the model loads
        plan = survey.place(boxes if point is None else point, include=include, exclude=exclude)
        for note in plan.notes:
            log.warning(note)
        return survey.outline(plan, predictor or load_predictor(stand_in=False))


def detect(
    input: Image,
    detector: Detector | None = None,
    predictor: Predictor | None = None,
    *,
    min_score: float = MIN_SCORE,
    min_size: float | None = None,
    **settings: Any,
) -> list[Target]:
    """Find, outline and measure the wrecks in a survey, as `rbsam detect` does.

    Args:
        input: A picture, a GeoTIFF or an XTF line by its path, a folder of them, or an array.
        detector: The default is `load_detector()`, loaded for this call.
        predictor: The default is `load_predictor()`, loaded if anything is found.
        min_score: Finds that score less are left out.
        min_size: The length of the shortest wreck to look for, as in `Survey.scan`.
        **settings: Those of `Survey`: input_crs, pixel_size, band, polarity and xtf.

    Returns:
        One target for each find, the highest `score` first.

    Raises:
        IncompleteError: A file or an outline failed. The error holds the other targets.
    """
    with Survey(input, **settings) as survey:
        scan = survey.scan(min_size)
        if scan.sections:
            scan.run(detector or load_detector())
        plan = scan.plan(min_score)
        for note in plan.notes:
            log.warning(note)
        if plan.boxes:
            targets = survey.outline(plan, predictor or load_predictor(stand_in=False))
            return merged(targets, survey.files, best_first=True)
    if plan.failures:
        raise IncompleteError(plan.failures)
    return []


def _views(experiment: str, backbone: Backbone) -> Views:
    """The views of the experiment best or fast: the backbone's own, or else the experiment's."""
    own = backbone.fast_views if experiment == "fast" else backbone.best_views
    return as_views(own or OmegaConf.create(_experiment(experiment)).views)


def _path_or_array(image: Image) -> Path | np.ndarray:
    if isinstance(image, str | os.PathLike):
        path = user_path(image)
        if not path.is_file():
            raise UserError(f"{path} is not a file.")
        return path
    pixels = np.asanyarray(image)
    check_shape(pixels)
    return pixels


def _sample(index: int, image: Image, reading: Reading) -> Sample:
    pixels = _path_or_array(image)
    if isinstance(pixels, Path):
        return Sample(str(pixels), pixels, reading=reading)
    return Sample(f"array {index}", None, reader=partial(to_grey, pixels, reading))


def _experiment(name: str) -> dict[str, Any]:
    return yaml.safe_load((ROOT / f"conf/experiment/{name}.yaml").read_text(encoding="utf-8"))


def _measuring_context(
    backbone: Backbone, device: str, cache_dir: PathLike | None
) -> MeasuringContext:
    store = Store(cache_folder(cache_dir))
    return MeasuringContext(store, find_checkpoint(store, backbone), {"accelerator": str(device)})
