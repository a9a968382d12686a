"""Targets, and the prompts that point SAM at them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields

import numpy as np
lazy from scipy import ndimage

from rbsam.data import rle

type Box = tuple[float, float, float, float]  # x_min, y_min, x_max, y_max, in pixel indices
type Point = tuple[float, float]  # x, y
type Shape = tuple[int, int]  # height, width


@dataclass(frozen=True)
class Target:
    """One object to outline."""

    label: int  # its class, or 1 where all foreground is one target
    box: Box
    mask: str  # run-length coded


@dataclass(frozen=True)
class Example:
    """One target, and what each model made of it."""

    name: str
    grey: np.ndarray
    truth: np.ndarray
    box: Box
    predictions: dict[str, np.ndarray]  # by model


def tight_box(mask: np.ndarray) -> Box:
    """Return the extreme pixel indices of a mask (H, W) that is not empty."""
    ys, xs = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return float(xs[0]), float(ys[0]), float(xs[-1]), float(ys[-1])


def make_target(label: int, mask: np.ndarray) -> Target:
    """Return the target whose pixels are `mask`."""
    return Target(label, tight_box(mask), rle.encode(mask))


@dataclass(frozen=True)
class Prompt:
    """What SAM is given for one target: a box, points (x, y), or both. All are pixel indices."""

    box: Box | None = None
    include: tuple[Point, ...] = ()  # points on the target
    exclude: tuple[Point, ...] = ()  # points beside it

    def __post_init__(self) -> None:
        # Plain floats, so that equal prompts share a row of the store however they were made.
        if self.box is not None:
            object.__setattr__(self, "box", tuple(np.reshape(self.box, 4).astype(float).tolist()))
        for name in ("include", "exclude"):
            points = np.reshape(getattr(self, name), (-1, 2)).astype(float).tolist()
            object.__setattr__(self, name, tuple(map(tuple, points)))

    @property
    def bounds(self) -> Box:
        """What an overlay draws: the box, or else a small one around the points."""
        if self.box is not None:
            return self.box
        xs, ys = zip(*self.include, *self.exclude)
        return min(xs) - 1, min(ys) - 1, max(xs) + 1, max(ys) + 1


@dataclass(frozen=True)
class PromptRule(ABC):
    """Makes a prompt from a target's ground truth. A subclass gives `make`."""

    seed: int = field(default=0, kw_only=True)

    @abstractmethod
    def make(self, target: Target, shape: Shape, rng: np.random.Generator) -> Prompt:
        """Return the prompt for `target` in an image of `shape`. Draw any chance from `rng`."""

    @property
    def label(self) -> str:
        """The name in tables, such as tight, expand_0.1 or jitter_10_seed3.

        It is the class's name without "Prompt", followed by the value of each field.
        """
        values = [getattr(self, f.name) for f in fields(self) if f.name != "seed"]
        words = [type(self).__name__.removesuffix("Prompt").lower()]
        words += [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
        if self.seed:
            words.append(f"seed{self.seed}")
        return "_".join(words)

    def for_image(self, target: Target, shape: Shape, image_digest: str) -> Prompt:
        """Call `make` with a generator seeded by the image, so every model gets the same prompt."""
        rng = np.random.default_rng([self.seed, int(image_digest, 16), *map(int, target.box)])
        return self.make(target, shape, rng)


class TightPrompt(PromptRule):
    """The smallest box around the target."""

    def make(self, target: Target, shape: Shape, rng: np.random.Generator) -> Prompt:
        return Prompt(target.box)


class FullPrompt(PromptRule):
    """A box around the whole image."""

    def make(self, target: Target, shape: Shape, rng: np.random.Generator) -> Prompt:
        return Prompt((0, 0, shape[1] - 1, shape[0] - 1))


@dataclass(frozen=True)
class ExpandPrompt(PromptRule):
    """The tight box, grown about its centre and not clipped to the image."""

    expand: float = 0.1  # share of its width and height

    def make(self, target: Target, shape: Shape, rng: np.random.Generator) -> Prompt:
        low, high = np.reshape(target.box, (2, 2))
        margin = (high - low) * self.expand / 2
        return Prompt((*(low - margin), *(high + margin)))


@dataclass(frozen=True)
class JitterPrompt(PromptRule):
    """The tight box, with each side moved in or out at random."""

    jitter: float = 10  # pixels at most

    def make(self, target: Target, shape: Shape, rng: np.random.Generator) -> Prompt:
        moved = np.reshape(target.box, (2, 2)) + rng.uniform(-self.jitter, self.jitter, (2, 2))
        low, high = np.sort(moved, axis=0)
        return Prompt((*low, *high))


@dataclass(frozen=True)
class LoosePrompt(PromptRule):
    """A box as people draw it: each side moved out at random, but not beyond the image."""

    slack: float = 0.25  # share of the tight box's width or height, at most

    def make(self, target: Target, shape: Shape, rng: np.random.Generator) -> Prompt:
        low, high = np.reshape(target.box, (2, 2))
        before, after = rng.uniform(0, self.slack, (2, 2)) * (high - low + 1)
        last_pixel = shape[1] - 1, shape[0] - 1
        return Prompt((*np.maximum(low - before, 0), *np.minimum(high + after, last_pixel)))


class PointPrompt(PromptRule):
    """One click, on the target's pixel that lies furthest from its edge."""

    def make(self, target: Target, shape: Shape, rng: np.random.Generator) -> Prompt:
        left, top, right, bottom = map(int, target.box)
        crop = rle.decode(target.mask, shape)[top : bottom + 1, left : right + 1]
        depth = ndimage.distance_transform_edt(np.pad(crop, 1))[1:-1, 1:-1]
        rows, columns = np.nonzero(depth == depth.max())
        middle = len(rows) // 2  # a hull of even width is equally deep all along its keel
        return Prompt(include=((left + columns[middle], top + rows[middle]),))


TIGHT = TightPrompt()
# Decoded whenever an image is encoded: decoding costs a hundredth of encoding.
STANDARD_PROMPTS = (TIGHT, ExpandPrompt(0.1), ExpandPrompt(0.2), JitterPrompt(), FullPrompt())
