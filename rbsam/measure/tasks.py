"""The work that a table lacks, one image at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from rbsam.backbones.repeats import Extra, Repeat, extended, label
from rbsam.data.prompts import Prompt, PromptRule, Target
from rbsam.data.samples import Sample
from rbsam.measure.labelled import LabelledImage
from rbsam.store import Store, digest


@dataclass(frozen=True)
class ComponentsTask:
    """Measure on one image what each of `extras` does to the model `base`."""

    sample: Sample
    entry: str  # of the store
    base: Repeat
    extras: Sequence[Extra]

    @property
    def repeats(self) -> list[Repeat]:
        """The models that the task runs."""
        return [self.base, *(extended(self.base, extra) for extra in self.extras)]

    def still_missing(self, store: Store) -> Self | None:
        """Return the part of the task whose rows `store` lacks, or None if it has them all."""
        rows = store.read(self.entry)
        extras = [extra for extra in self.extras if components_row(self.base, extra) not in rows]
        return replace(self, extras=extras) if extras else None


def components_row(base: Repeat, extra: Extra) -> str:
    """Name a row: b4 for a candidate of the paper's, and b4 on b1 for one that extends b1."""
    return f"{label((extra,))} on {label(base)}" if base else label((extra,))


@dataclass(frozen=True)
class CountsTask:
    """Encode one image under some models, and score every prompt on each encoding."""

    image: LabelledImage
    entries: dict[Repeat, str]  # each model's entry of the store
    rules: Sequence[PromptRule]

    @property
    def sample(self) -> Sample:
        """The image's file."""
        return self.image.sample

    @property
    def repeats(self) -> list[Repeat]:
        """The models that the task runs."""
        return list(self.entries)

    @property
    def entry(self) -> str:
        """The first model's entry, by which a job claims the whole task."""
        return next(iter(self.entries.values()))

    def still_missing(self, store: Store) -> Self | None:
        """Return the part of the task whose rows `store` lacks, or None if it has them all."""
        wanted: set[str] = set()
        for prompt, targets in self.prompts.items():
            wanted.update(counts_row(target, prompt) for target in targets)
        entries = {
            repeat: entry
            for repeat, entry in self.entries.items()
            if not wanted.issubset(store.read(entry))
        }
        return replace(self, entries=entries) if entries else None

    @cached_property
    def prompts(self) -> dict[Prompt, set[Target]]:
        """Each distinct prompt, with the targets that its masks are scored against."""
        prompts: dict[Prompt, set[Target]] = {}
        for target in self.image.targets:
            for rule in self.rules:
                prompts.setdefault(prompt_for(self.image, target, rule), set()).add(target)
        return prompts


def prompt_for(image: LabelledImage, target: Target, rule: PromptRule) -> Prompt:
    """Return the prompt that `rule` makes for one of the image's targets."""
    return rule.for_image(target, image.pixels.shape, image.pixels.digest)


def counts_row(target: Target, prompt: Prompt) -> str:
    """Name a row. Rules that give the same prompt share it."""
    if prompt.include or prompt.exclude:
        return digest(target.mask, prompt.box, prompt.include, prompt.exclude)
    return digest(target.mask, prompt.box)
