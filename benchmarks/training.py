"""One training step on one 1024 px image: stock blocks against ours, with the same LoRA layers.

python benchmarks/training.py [--rounds 1]
"""

import argparse
from collections.abc import Callable

from harness import in_new_process, in_turns, show, vit_b


def contenders(gradients: dict) -> dict[str, Callable[[], None]]:
    """Steps that leave their gradients in `gradients`."""
    import torch

    from rbsam.backbones.encoder import Embedding
    from rbsam.backbones.loading import load_model
    from rbsam.backbones.lora import add_lora, trained_parameters
    from rbsam.data.prompts import tight_box
    from rbsam.data.simulate import simulate_tile
    from rbsam.training.batches import Item
    from rbsam.training.lora import losses

    model = load_model(vit_b())
    add_lora(model, rank=4)
    trained = trained_parameters(model)
    for name, parameter in trained.items():
        if name.endswith(".B"):  # at zero, A would get no gradient to compare
            torch.nn.init.normal_(parameter, std=0.01)
    optimizer = torch.optim.Adam(trained.values(), lr=0)  # so that every step starts alike
    grey, mask = simulate_tile(0, 0, 0, 0, size=1024)
    item = Item(
        torch.tensor(grey), torch.tensor(mask)[None].float(), torch.tensor([tight_box(mask)])
    )

    def step(name: str, encoder: Callable, checkpointing: bool = False) -> None:
        model.image_encoder.checkpointing = checkpointing
        optimizer.zero_grad()
        embedding = encoder(model.inputs([item.resized], 1024))
        sum(losses(model, embedding, item, quality_loss=False).values()).backward()
        optimizer.step()
        gradients[name] = torch.cat(
            [p.grad.flatten() for p in trained.values() if p.grad is not None]
        )

    return {
        "stock": lambda: step("stock", lambda images: Embedding(model.image_encoder.vit(images))),
        "rbsam": lambda: step("rbsam", model.image_encoder),
        "checkpointing": lambda: step("checkpointing", model.image_encoder, checkpointing=True),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", help="run this contender's step once, to measure its memory")
    options = parser.parse_args()
    gradients: dict = {}
    if options.only:
        contenders(gradients)[options.only]()
    else:
        peak = {
            name: in_new_process([__file__, "--only", name])[1]
            for name in ("rbsam", "checkpointing")
        }
        show("One training step at 1024 px", in_turns(contenders(gradients), options.rounds), peak)
        error = (gradients["rbsam"] - gradients["stock"]).norm() / gradients["stock"].norm()
        print(f"Relative difference of the gradients: {error:.1e}")
