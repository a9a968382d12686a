"""Targets, and the boxes that point SAM at them."""

from dataclasses import dataclass

import numpy as np

from rbsam.data import rle

Box = tuple[float, float, float, float]  # x_min, y_min, x_max, y_max, in pixel indices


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
    """The extreme pixel indices of a mask that is not empty."""
    ys, xs = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return float(xs[0]), float(ys[0]), float(xs[-1]), float(ys[-1])


def make_target(label: int, mask: np.ndarray) -> Target:
    """The target whose pixels are `mask`."""
    return Target(label, tight_box(mask), rle.encode(mask))


@dataclass(frozen=True)
class Prompt:
    """A rule for turning a target's tight box into the box that SAM gets."""

    kind: str = "tight"  # or expand, jitter, full
    expand: float = 0.1  # growth of width and height, about the centre
    jitter: float = 10  # the most pixels by which a side moves, either way
    seed: int = 0

    @property
    def label(self) -> str:
        """The name in tables: tight, expand_0.1, jitter_10, full."""
        amounts = {"expand": f"_{self.expand:g}", "jitter": f"_{self.jitter:g}"}
        seed = f"_seed{self.seed}" if self.kind == "jitter" and self.seed else ""
        return self.kind + amounts.get(self.kind, "") + seed

    def box(self, target: Target, shape: tuple[int, int], image_digest: str) -> Box:
        """The box for `target`. Jitter is seeded by the image, so every model gets the same."""
        corners = np.reshape(target.box, (2, 2))
        if self.kind == "full":
            corners = np.array([[0.0, 0.0], [shape[1] - 1, shape[0] - 1]])
        elif self.kind == "expand":
            margin = (corners[1] - corners[0]) * self.expand / 2
            corners = corners + np.array([-margin, margin])
        elif self.kind == "jitter":
            rng = np.random.default_rng([self.seed, int(image_digest, 16), *map(int, target.box)])
            corners = np.sort(corners + rng.uniform(-self.jitter, self.jitter, (2, 2)), axis=0)
        x_min, y_min, x_max, y_max = corners.ravel().tolist()
        return x_min, y_min, x_max, y_max


TIGHT = Prompt()
# Decoded whenever an image is encoded: decoding costs a hundredth of encoding.
STANDARD_PROMPTS = (
    TIGHT,
    Prompt("expand", 0.1),
    Prompt("expand", 0.2),
    Prompt("jitter"),
    Prompt("full"),
)
