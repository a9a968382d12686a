"""The task that runs the detector on the survey, and adds its finds for review."""

import time
from collections.abc import Sequence
from functools import cache

from rbsam.app.finds import add_finds, boxes_taken, is_taken
from rbsam.app.inputs import Inputs
from rbsam.app.processes import Report
from rbsam.app.project import Project
from rbsam.app.setup import Setup
from rbsam.errors import UserError
from rbsam.locations import cache_folder
from rbsam.store import Store
from rbsam.survey.outlining import IncompleteError
from rbsam.survey.plan import Plan
from rbsam.survey.scan import SurveyScan
from rbsam.wording import counted

SECONDS_BETWEEN_OFFERS = 30  # on a long line, finds are added before its search has ended


def search(report: Report, setup: Setup, names: Sequence[str]) -> str:
    """The task that searches these inputs, and adds its finds. The store lets it resume."""
    report(message="Loading the detector", share=0)
    inputs, project = Inputs(setup), Project(setup.project)
    detector, load_predictor = setup.load_detector(), cache(setup.load_predictor)
    store = Store(cache_folder(setup.cache_dir))
    added = 0
    failures: list[str] = []
    searched: set[str] = set()

    def offer(scan: SurveyScan, tiles: dict[str, tuple[int, int]]) -> int:
        with project.reading() as rows:
            taken = boxes_taken(rows, inputs, tiles)
        plan = Plan()
        for source, boxes in scan.plan(setup.min_score).boxes.items():
            plan.boxes[source] = [placed for placed in boxes if not is_taken(placed.box, taken)]
        if not any(plan.boxes.values()):
            return 0
        try:
            targets = inputs.survey.outline(plan, load_predictor())
        except IncompleteError as error:
            targets = error.targets
            failures.extend(error.failures)
        return add_finds(project, inputs, targets, tiles)

    for position, name in enumerate(names):
        if name in searched:  # as a tile of a mosaic
            continue
        message = f"Searching file {position + 1} of {len(names)}"
        report(message=message, share=position / len(names))
        if name not in inputs.indices:
            failures.append(f"{name} has been moved or removed since the app was started.")
            continue
        try:
            tiles = inputs.tiles_of(name)
        except UserError as error:
            failures.append(str(error))
            continue
        searched.update(tiles)
        scan = SurveyScan(inputs.survey.files, setup.min_size, store, [name])
        last_offer = time.monotonic()
        for progress in scan.steps(detector):
            report(share=(position + progress.done / progress.total) / len(names))
            if time.monotonic() - last_offer > SECONDS_BETWEEN_OFFERS:
                added += offer(scan, tiles)
                last_offer = time.monotonic()
        added += offer(scan, tiles)
        failures += scan.failures
    report(failures=list(dict.fromkeys(failures)))
    return f"Searched {counted(len(searched), 'file')}: {counted(added, 'new find')}."
