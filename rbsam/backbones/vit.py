"""The backbones of the paper: SAM with a ViT encoder."""

from dataclasses import dataclass
from pathlib import Path

from rbsam.backbones.backbone import Backbone
from rbsam.errors import UserError
from rbsam.store import Store
lazy from rbsam.backbones.model import Model
lazy from rbsam.backbones.vit_model import VitModel
lazy from rbsam.backbones.weights import describe, load_sam, read_weights


@dataclass(frozen=True, kw_only=True)
class SamVit(Backbone):
    """SAM on segment-anything's modules. Each of its blocks may be repeated.

    Attributes:
        width: The number of channels of a token.
    """

    width: int

    supports_lora = True

    def build(self, path: Path) -> Model:
        """Return the model with the weights in a .safetensors or .pth file."""
        return VitModel(self, load_sam(path))

    def identify(self, store: Store, path: Path) -> str:
        """Return a digest of the tensors, which is the same in every file format."""
        if type(self) is not SamVit:  # a subclass may compute other values from the same tensors
            return super().identify(store, path)

        def describe_file() -> tuple[str, int, int]:
            return describe(read_weights(path))

        digest, depth, width = store.remember(path, "weights", describe_file)
        if (depth, width) != (self.depth, self.width):
            raise UserError(
                f"backbone.weights: {path} has {depth} blocks of width {width}, but "
                f"backbone={self.name} has {self.depth} of width {self.width}. "
                "Choose vit_b, vit_l or vit_h."
            )
        return digest
