"""A picture's embeddings, which are kept so that further prompts need only the decoder.

Encoding takes nearly all of a model's time. A `Prompt` is in the picture's pixel indices.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from rbsam.backbones.encoder import Embedding
from rbsam.backbones.model import Model, PromptBatch
from rbsam.data.prompts import Prompt
from rbsam.data.source import Shape
from rbsam.tables import RULES


class Encoding(Protocol):
    """What `Predictor.encode` returns."""

    def outline(self, prompt: Prompt, hint: np.ndarray | float = 0) -> tuple[np.ndarray, float]:
        """Outline what a prompt points at. It needs a box, which may be another each time.

        `hint` is the locator's logits on the vote's grid over that box, which fused views use.

        Returns:
            The (H, W) bool mask, and the model's score for it. The score is NaN if any of the
            model's output was not finite.
        """


@dataclass(frozen=True)
class SinglePass:
    """The paper's way: one embedding of a whole picture of `shape`, and the mask of one `rule`."""

    model: Model
    embedding: Embedding
    shape: Shape
    rule: str

    @torch.inference_mode()
    def outline(self, prompt: Prompt, hint: np.ndarray | float = 0) -> tuple[np.ndarray, float]:
        """See `Encoding.outline`."""
        decoded = self.model.decode(self.embedding, as_batch([prompt]), self.shape)
        if not (decoded.logits.isfinite().all() and decoded.quality.isfinite().all()):
            return np.zeros(self.shape, bool), math.nan
        [logits], [quality] = decoded.by_rule()
        index = RULES.index(self.rule)
        mask = self.model.restore(logits[index], self.shape) > 0
        return mask.cpu().numpy(), float(quality[index])


def as_batch(prompts: Sequence[Prompt]) -> PromptBatch:
    """Return as tensors some prompts that all have a box or none, and equally many points."""
    first = prompts[0]
    boxes = None if first.box is None else torch.tensor([prompt.box for prompt in prompts])
    labels = [1] * len(first.include) + [0] * len(first.exclude)
    if not labels:
        return PromptBatch(boxes)
    points = torch.tensor([prompt.include + prompt.exclude for prompt in prompts])
    return PromptBatch(boxes, points, torch.tensor([labels] * len(prompts)))
