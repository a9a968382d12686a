"""Keeps a project true to inputs that have been renamed, changed or read with other settings."""

from collections import Counter
from dataclasses import replace

from rbsam.app.inputs import Inputs
from rbsam.app.project import Project
from rbsam.app.records import Sighting
from rbsam.errors import UserError
from rbsam.survey.flags import CUT, NO_CONTRAST, NO_TARGET
from rbsam.wording import counted

OF_THE_BOX = {CUT, NO_CONTRAST, NO_TARGET}  # the flags that only the first box could tell


def follow_inputs(project: Project, inputs: Inputs) -> list[str]:
    """Bring the sightings up to date, and return a sentence on each thing that the user must know.

    Sightings follow a file that was renamed. Their figures follow settings such as `input_crs`,
    but no outline changes. Those on a missing or changed file stay in the project, set aside.
    """
    with project.reading() as rows:
        origins = rows.origins()
    counts: Counter[str] = Counter()
    for image, fingerprint, placing in origins:
        name = _current_name(inputs, image, fingerprint)
        if name == image and placing == inputs.placing(image):
            continue
        with project.reading() as rows:
            condition = "image = ? AND fingerprint = ? AND placing = ?"
            sightings = rows.sightings(condition, image, fingerprint, placing)
        if name is None:
            problem = "is missing" if inputs.fingerprint(image) is None else "has changed"
            counts[f"Set aside, because {image} {problem}"] += len(sightings)
            continue
        for old in sightings:
            new = replace(old, target=replace(old.target, image=name))
            if name != image:
                counts[f"Moved from {image} to {name}, which is the same file"] += 1
            if placing != inputs.placing(name):
                try:
                    new = measured_again(inputs, new)
                    counts["Measured again with the new settings, from the same outlines"] += 1
                except UserError as error:
                    counts[f"{error} Left with the old figures"] += 1
            with project.writing() as rows:
                current = rows.sighting(old.id)
                if current.stamp == old.stamp:
                    rows.save(replace(current, target=new.target, placing=new.placing))
    return [f"{what}: {counted(count, 'sighting')}." for what, count in counts.items()]


def measured_again(inputs: Inputs, sighting: Sighting) -> Sighting:
    """The sighting with the same outline, and with its figures from its input as that is now."""
    old = target = sighting.target
    with inputs.using(old.image) as (file, _, _):
        if not old.in_pixels.is_empty:
            shadow_end = sighting.shadow_end if file.placement is not None else None
            new = inputs.survey.measure(old.in_pixels, like=old, shadow_end=shadow_end)
            flags = (set(new.flags) - OF_THE_BOX) | (set(old.flags) & OF_THE_BOX)
            kept = {"box": old.box, "quality": old.quality, "in_pixels": old.in_pixels}
            target = replace(new, flags=tuple(sorted(flags)), **kept)
    fingerprint, placing = inputs.fingerprint(old.image) or "", inputs.placing(old.image)
    return replace(sighting, target=target, fingerprint=fingerprint, placing=placing)


def _current_name(inputs: Inputs, image: str, fingerprint: str) -> str | None:
    """The input with this fingerprint: the one named `image` if that fits, or else the only one."""
    if inputs.fingerprint(image) == fingerprint:
        return image
    alike = [name for name in inputs.names if inputs.fingerprint(name) == fingerprint]
    return alike[0] if len(alike) == 1 else None
