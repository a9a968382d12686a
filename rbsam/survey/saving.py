"""The two ways into a result folder: target by target during a run, or all at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyproj

from rbsam.data.source import Source
from rbsam.survey.contacts import Contact, as_targets
from rbsam.survey.digests import plan_digests
from rbsam.survey.exports import free_headers
from rbsam.survey.flags import NOT_COVERED, UNREADABLE
from rbsam.survey.input_files import InputFiles
from rbsam.survey.overlays import overlay_of
from rbsam.survey.plan import Plan
from rbsam.survey.results import ResultFolder
from rbsam.survey.targets import Target, unmeasured_target


def open_for_plan(
    folder: Path,
    plan: Plan,
    inputs: InputFiles,
    output_crs: pyproj.CRS | None,
    resume: bool,
    facts: Mapping[str, Any],
) -> ResultFolder:
    """Start or resume the folder for a plan's targets. See `Survey.open_results`."""
    annotations = [placed.annotation for boxes in plan.boxes.values() for placed in boxes]
    headers = free_headers(box.columns for box in [*annotations, *plan.uncovered, *plan.unread])
    uncovered = [unmeasured_target(annotation, NOT_COVERED) for annotation in plan.uncovered]
    results = ResultFolder(folder, inputs, plan.boxes, headers, uncovered, output_crs)
    for annotation, image in plan.unread.items():
        results.failed.append(unmeasured_target(annotation, UNREADABLE, image))
    of_plan = {"boxes": len(annotations), "notes": plan.notes, "failures": plan.failures}
    digests = plan_digests(plan, inputs)
    if resume:
        results.resume(digests, **of_plan)
    else:
        results.start(**of_plan, digests=digests, **facts)
    return results


def write_all(
    folder: Path,
    items: Iterable[Target] | Iterable[Contact],
    inputs: InputFiles,
    output_crs: pyproj.CRS | None,
    facts: Mapping[str, Any],
) -> None:
    """Write every output for targets or contacts that are at hand. See `Survey.write`."""
    targets, merges = as_targets(items)
    on_source: dict[Source, dict[int, Target]] = defaultdict(dict)
    for target in targets:
        if target.number is not None:
            numbered = on_source[inputs.file(target.image).source]
            number = max(numbered) + 1 if target.number in numbered else target.number
            numbered[number] = replace(target, number=number)
    headers = free_headers(target.columns for target in targets)
    uncovered = [target for target in targets if target.number is None]
    results = ResultFolder(folder, inputs, on_source, headers, uncovered, output_crs, merges)
    results.start(**{"boxes": len(targets) - len(uncovered), "notes": [], "failures": [], **facts})
    with results:
        for numbered in on_source.values():
            for target in numbered.values():
                results.add(target, overlay_of(target, inputs))
