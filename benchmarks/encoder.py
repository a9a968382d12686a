"""One 1024 px pass, and GTEE's twelve candidates, in fp32 on the CPU.

python benchmarks/encoder.py [--rounds 3]
"""

import argparse

from harness import in_new_process, in_turns, show, vit_b_weights


def contenders() -> tuple[dict, dict]:
    """The ways to run one pass, and the ways to measure all candidates on four images."""
    import torch

    from rbsam.gtee.energy import components, energy, intensity_graph
    from rbsam.model.encoder import Encoder
    from rbsam.model.weights import load_sam

    torch.set_grad_enabled(False)
    vit = load_sam(vit_b_weights()).image_encoder
    ours = Encoder(vit)
    image, references = torch.randn(1, 3, 1024, 1024), torch.randn(4, 3, 256, 256)
    grey = torch.randint(256, (4, 256, 256))

    def products(tokens: int, side: int, blocks: list[int]) -> None:
        """The matrix products that no exact method can skip, into memory that is already there."""
        x, out = torch.ones(1024, 3072), torch.empty(1024 * 4096)
        for block in (vit.blocks[i] for i in blocks):
            for layer in (block.attn.qkv, block.attn.proj, block.mlp.lin1, block.mlp.lin2):
                n, k = layer.weight.shape
                for _ in range(tokens // 1024):
                    torch.mm(x[:, :k], layer.weight.T, out=out[: 1024 * n].view(1024, n))
            keys = (block.window_size or side) ** 2
            kv, scores = torch.ones(keys, 64), out[: 1024 * keys].view(1024, keys)
            for _ in range(12 * tokens // 1024):
                torch.mm(x[:, :64], kv.T, out=scores) @ kv

    def papers_procedure() -> None:
        """Image by image: one shared prefix, with all live branches as one batch."""
        for reference, pixels in zip(references, grey):
            graph, x = intensity_graph(pixels[None]), ours.embed(reference[None])
            for block in vit.blocks:
                x = block(x)
                repeated = block(x[:1])
                energy(torch.cat([x[:1], repeated]), graph)
                x = torch.cat([x, repeated])
            energy(vit.neck(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1), graph)

    one_pass = {
        "stock": lambda: vit(image),
        "rbsam": lambda: ours(image),
        "products alone": lambda: products(4096, 64, list(range(12))),
    }
    selection = {
        "stock": papers_procedure,
        "rbsam": lambda: components(ours, references, intensity_graph(grey), range(12)),
        "products alone": lambda: products(1024, 16, [b for b in range(12) for _ in range(b + 2)]),
    }
    return one_pass, selection


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", help="run this contender's pass once, to measure its memory")
    options = parser.parse_args()
    if options.only:
        contenders()[0][options.only]()
    else:
        peak = {name: in_new_process([__file__, "--only", name])[1] for name in ("stock", "rbsam")}
        one_pass, selection = contenders()
        show("One pass at 1024 px", in_turns(one_pass, options.rounds), peak)
        show("12 candidates on 4 images at 256 px", in_turns(selection, options.rounds))
