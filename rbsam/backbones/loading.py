"""The one place where a model is built, for measuring, training, surveys and Python."""

from rbsam.backbones.adapter import Adapter
from rbsam.backbones.checkpoints import Checkpoint
from rbsam.backbones.model import Model
lazy from rbsam.backbones.int8 import quantise
lazy from rbsam.backbones.lora import merge_adapter


def load_model(
    checkpoint: Checkpoint, adapter: Adapter | None = None, precision: str = "fp32"
) -> Model:
    """Build a frozen model on the CPU, in evaluation mode.

    Args:
        checkpoint: The backbone and its weights, from `find_checkpoint`.
        adapter: Trained parameters to merge into the weights, from `open_adapter`.
        precision: What the model will run in. Only int8 changes the model itself.
    """
    model = checkpoint.backbone.build(checkpoint.path)
    if adapter:
        merge_adapter(model, adapter)
    model.eval().requires_grad_(False)
    if precision == "int8":
        quantise(model)
    return model
