"""An open survey: its inputs, the boxes placed on them, their targets, and the files of a run."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike
from PIL import Image

from rbsam.data.boxes.annotation import Annotation
from rbsam.data.boxes.files import parse_boxes_crs
from rbsam.data.files import user_path
from rbsam.data.source import Source
from rbsam.errors import UserError
from rbsam.locations import cache_folder
from rbsam.outline.sketch import Sketch
from rbsam.store import Store
from rbsam.survey.contacts import Contact, group_by_contact
from rbsam.survey.draft import Draft
from rbsam.survey.drawn import measure_drawn
from rbsam.survey.earlier_results import read_targets
from rbsam.survey.eastings import parse_output_crs, with_eastings
from rbsam.survey.flags import NOT_COVERED
from rbsam.survey.given_boxes import with_clicks
from rbsam.survey.input_files import InputFiles, input_options
from rbsam.survey.measuring import with_height
from rbsam.survey.outlining import IncompleteError, measure_placed, outline_boxes
from rbsam.survey.overlays import OVERLAY_MARGIN, overlay_of, read_picture
from rbsam.survey.plan import MIN_SCORE, Plan, make_plan, refuse_degrees
from rbsam.survey.results import ResultFolder, merged
from rbsam.survey.saving import open_for_plan, write_all
from rbsam.survey.scan import SurveyScan
from rbsam.survey.targets import Target, unmeasured_target
lazy from rbsam.outline.predictor import Predictor

type PathLike = str | os.PathLike[str]
type Boxes = PathLike | ArrayLike | Sequence[Annotation]


class Survey(AbstractContextManager):
    """Sonar lines, mosaics or pictures, opened once and asked many times.

    An input's headers and navigation are read at its first use, and kept. So are the pixels of the
    input that was read last, until another is read or the survey is closed.

    Args:
        input: A file, a folder of them, or one picture as an (H, W) or (H, W, channels) array.
        input_crs: The CRS of files that lack one, such as "EPSG:32619".
        pixel_size: Metres, or (across, down), for pictures that are not on a map.
        band: The band of a picture that holds the echoes, from 1.
        polarity: "normal", or "inverted" for a sonar that draws echoes dark.
        xtf: The command's `xtf.` settings, such as {"layback": 50}.
        output_crs: The CRS of eastings and northings, if not the survey's UTM zone.
    """

    def __init__(
        self,
        input: PathLike | ArrayLike,
        *,
        input_crs: Any = None,
        pixel_size: float | Sequence[float] | None = None,
        band: int | None = None,
        polarity: str = "normal",
        xtf: Mapping[str, Any] | None = None,
        output_crs: Any = None,
    ) -> None:
        self.output_crs = parse_output_crs(output_crs)
        options = input_options(input_crs, pixel_size, band, polarity, xtf)
        self.files = InputFiles(input, options)

    @property
    def inputs(self) -> list[str]:
        """The inputs' names: their paths below the survey's folder."""
        return list(self.files.paths)

    def source(self, image: str | None = None) -> Source:
        """One input, for its `shape`, `placement` and `notes`. A lone input needs no name."""
        return self.files.file(image).file

    def picture(
        self, image: str | None = None, box: ArrayLike | None = None, longest: int | None = None
    ) -> np.ndarray:
        """An input's pixels as (H, W) uint8 grey. A sonar line is its waterfall.

        Args:
            image: The input's name.
            box: The pixel edges x_min, y_min, x_max, y_max of the part to read, if not all.
            longest: Reduce the picture so that neither side has more pixels than this.
        """
        return read_picture(self.files.hold(self.source(image)), box, longest)

    def place(
        self,
        boxes: Boxes | None = None,
        image: str | None = None,
        *,
        include: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        boxes_crs: Any = None,
        point_size: float | None = None,
        min_score: float = MIN_SCORE,
    ) -> Plan:
        """Put boxes and points on the inputs that show them. No model runs.

        Args:
            boxes: A file or folder, as `boxes=` takes it; (4,) or (N, 4) edges x_min, y_min,
                x_max, y_max; (2,) or (N, 2) points x, y, one for each target; or annotations.
            image: The input for the boxes that name none.
            include, exclude: (N, 2) points on a lone target, and beside it. An include point
                needs no box.
            boxes_crs: The CRS of the coordinates, if they are not pixels and name none.
            point_size: The side in metres of the box around a contact on the map. Without one,
                the model finds the box.
            min_score: Boxes with a lower score are left out, and counted in the plan's notes.
        """
        crs = parse_boxes_crs(boxes_crs)
        annotations = with_clicks(boxes, include, exclude, crs)
        if image is not None:
            annotations = [replace(box, image=box.image or image) for box in annotations]
        if not annotations:
            return Plan()
        plan = make_plan(self.files, annotations, point_size, min_score)
        if crs is None:
            refuse_degrees(plan)
        return plan

    def draft(
        self,
        place: ArrayLike | None,
        predictor: Predictor,
        image: str | None = None,
        *,
        include: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
    ) -> Draft:
        """Outline one target, and keep its embeddings so that clicks can correct it at once.

        Args:
            place: In the input's pixels: a box x_min, y_min, x_max, y_max, or a point x, y on or
                beside the target. None takes the first include point.
            predictor: The model, from `rbsam.load_predictor`.
            image: The input's name. A lone input needs none.
            include, exclude: (N, 2) points that are on the target, and points that are not.

        Returns:
            A draft. Its `target` is the result, and `refine(include, exclude)` gives a new one.
        """
        plan = self.place(place, image, include=include, exclude=exclude, boxes_crs="pixels")
        if plan.failures:
            raise IncompleteError(plan.failures)
        if sum(map(len, plan.boxes.values())) != 1:
            raise UserError(f"A draft takes one box or one point; got {place!r}.")
        [(source, [placed])] = plan.boxes.items()
        window = self.files.file(image).window
        draft = Draft(
            Sketch(self.files.hold(source), predictor, placed.place),
            np.array([window.left, window.top]),
            lambda outline: measure_placed(outline, placed, source, self.files),
        )
        draft.refine(include, exclude)
        return draft

    def scan(
        self, min_size: float | None = None, images: Iterable[str] | None = None
    ) -> SurveyScan:
        """Lay out the search for wrecks. No model runs until its `steps` are taken.

        Args:
            min_size: The length of the shortest wreck to look for: in metres, or in pixels on an
                input without a scale. None is 5 m, or a sixteenth of the shorter side.
            images: The names of the inputs to search, if not all.
        """
        return SurveyScan(self.files, min_size, Store(cache_folder()), images)

    def outline(
        self,
        boxes: Plan | Boxes,
        predictor: Predictor,
        *,
        margin: float | None = None,
        results: ResultFolder | None = None,
    ) -> list[Target]:
        """Outline and measure every box.

        Args:
            boxes: A plan from `place`, or boxes that `place` takes with its defaults.
            predictor: The model, from `rbsam.load_predictor`.
            margin: The seabed that a single pass sees on each side of a box, in box lengths.
            results: A folder from `open_results`. Each target is written to it as it finishes,
                and those that it already holds are not outlined again.

        Returns:
            A target for each box on each input, and then one for each contact that no input holds.

        Raises:
            IncompleteError: A file or a box failed. The error holds the other targets.
        """
        plan = boxes if isinstance(boxes, Plan) else self.place(boxes)
        targets, failures = outline_boxes(plan, self.files, predictor, margin, results)
        targets += [unmeasured_target(annotation, NOT_COVERED) for annotation in plan.uncovered]
        targets = self._completed(targets, bool(results and results.record.get("best_first")))
        if results:
            results.note(failures=failures)
        if failures:
            raise IncompleteError(failures, targets)
        return targets

    def measure(
        self,
        shape: shapely.Geometry | ArrayLike,
        like: Target | str | None = None,
        shadow_end: ArrayLike | None = None,
    ) -> Target:
        """The target for an outline that a person drew or edited. No model runs.

        Args:
            shape: Shapely polygons, or the (N, 2) corners x, y of one, in the input's pixels.
            like: The target that it replaces, whose input, number, contact, name and columns it
                keeps. For a new target, the name of its input; a lone input needs none.
            shadow_end: On a sonar line, the x, y at which the person sees the longest shadow end.
        """
        if not isinstance(like, Target):
            self.files.file(like)  # refuses a name that is no input's
            like = Target(image=like or self.inputs[0])
        home = self.files.file(like.image)
        self.files.hold(home.source)
        target = measure_drawn(shape, like, home, OVERLAY_MARGIN)
        if shadow_end is not None:
            target = with_height(target, home.source, shadow_end)
        return with_eastings([target], self.output_crs)[0]

    def contacts(self, targets: Iterable[Target], merge: bool = True) -> list[Contact]:
        """The things on the seabed that these targets are sightings of.

        Args:
            targets: Any of this survey's targets.
            merge: Work the contacts out anew. If false, each target stays in its `contact`.
        """
        return group_by_contact(self._completed(targets) if merge else targets)

    def read(self, folder: PathLike) -> list[Target]:
        """The targets that an earlier run on this survey wrote to `folder`, with contacts."""
        targets = read_targets(user_path(folder), self.files)
        has_contacts = all(target.contact is not None for target in targets)
        return targets if has_contacts else self._completed(targets)

    def overlay(self, target: Target) -> Image.Image:
        """An RGB picture of the seabed around a target, with its outline and its box."""
        return overlay_of(target, self.files).convert("RGB")

    def write(
        self, targets: Iterable[Target] | Iterable[Contact], folder: PathLike, **facts: Any
    ) -> None:
        """Write all the command's outputs for any of this survey's targets.

        Targets from several calls of `outline` may share a number; the later ones then get new
        numbers.

        Args:
            targets: Targets, which are merged into contacts; or contacts, which stay as they are.
            folder: Where the results go. Nothing in it is overwritten.
            **facts: What segment.json should say. The report shows `notes`, a list of sentences.
        """
        write_all(user_path(folder), targets, self.files, self.output_crs, facts)

    def open_results(
        self, folder: PathLike, plan: Plan, resume: bool = False, **facts: Any
    ) -> ResultFolder:
        """A folder for `outline` to write to as it goes. Use it in a `with` block.

        Args:
            folder: Where the results go. Nothing in it is overwritten.
            plan: The boxes of the run.
            resume: Go on with the stopped run in `folder`, if its inputs and boxes are unchanged.
                What failed in that run is tried again, and may have been mended.
            **facts: What segment.json should say of a new run, besides its counts.
        """
        return open_for_plan(user_path(folder), plan, self.files, self.output_crs, resume, facts)

    def close(self) -> None:
        """Let go of open files and pixels. A later read opens them again."""
        self.files.release()

    def __exit__(self, *error: object) -> None:
        self.close()

    def _completed(self, targets: Iterable[Target], best_first: bool = False) -> list[Target]:
        """The targets in table order, with what depends on them all: contacts and eastings."""
        return with_eastings(merged(targets, self.files, best_first), self.output_crs)
