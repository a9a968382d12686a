"""The whole `evaluate` command against a plain loop on stock segment-anything, from a cold store.

python benchmarks/evaluation.py FOLDER --repeat b1 --images 4
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from harness import in_new_process, show, vit_b_weights


def plain_loop(root: Path, repeat: str) -> None:
    """What a researcher would write: SamPredictor, once for each model, with tight boxes."""
    import numpy as np
    import torch
    from PIL import Image
    from segment_anything import SamPredictor

    from rbsam.data.prompts import tight_box
    from rbsam.model.weights import load_sam

    sam = load_sam(vit_b_weights())
    predictor, blocks = SamPredictor(sam), list(sam.image_encoder.blocks)
    for i in [None, *(range(12) if repeat == "all" else [int(repeat[1:])])]:
        order = blocks if i is None else blocks[: i + 1] + blocks[i:]
        sam.image_encoder.blocks = torch.nn.ModuleList(order)
        for path in sorted((root / "images").iterdir()):
            predictor.set_image(np.array(Image.open(path).convert("RGB")))
            labels = np.array(Image.open(root / "masks" / path.name))
            for truth in (labels == value for value in np.unique(labels[labels > 0])):
                masks, quality, _ = predictor.predict(box=np.array(tight_box(truth)))
                print([(m & truth).sum() / (m | truth).sum() for m in masks[[0, quality.argmax()]]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with images/ and masks/")
    parser.add_argument("--repeat", default="b1", help="a block such as b1, or all")
    parser.add_argument("--images", type=int, default=4)
    parser.add_argument("--stock", action="store_true", help="only run the plain loop")
    options = parser.parse_args()
    if options.stock:
        plain_loop(options.folder, options.repeat)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch, "data")
            for kind in ("images", "masks"):
                (data / kind).mkdir(parents=True)
                for path in sorted((options.folder / kind).iterdir())[: options.images]:
                    shutil.copy(path, data / kind)
            ours = ["-m", "rbsam", "evaluate", "data=folder", f"data.root={data}", "trainer=cpu"]
            ours += ["data.targets=classes", f"repeat={options.repeat}"]
            ours += [f"cache_dir={scratch}/cache", f"hydra.run.dir={scratch}/run"]
            runs = {
                "stock": in_new_process([__file__, data, "--repeat", options.repeat, "--stock"]),
                "rbsam": in_new_process(ours),
            }
        seconds, peak = ({name: run[i] for name, run in runs.items()} for i in (0, 1))
        show(f"SAM and repeat={options.repeat} on {options.images} images", seconds, peak)
