"""Write one of each stored format with some release of rbsam, for test_releases.py to open.

    PYTHONPATH=CHECKOUT:CHECKOUT/tests python tests/releases/write_release.py VERSION.zip

CHECKOUT is a checkout of that release. The pictures are simulated, and the SAM is tiny.
"""

import contextlib
import json
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import torch
from affine import Affine
from conftest import write_tiny_sam
from PIL import Image
from safetensors.torch import load_file, save_file

from rbsam import cli

MODEL = ["backbone.weights=tiny.safetensors", "backbone.width=32", "backbone.depth=4"]
COMMON = [*MODEL, "cache_dir=cache", "trainer=cpu"]
LABELLED = [*COMMON, "data=folder", "data.root=labelled"]
SCORING = [*LABELLED, "image_size=64", "examples=0"]
COMMANDS = {  # by their run folders
    "selected": ["select", *LABELLED, "reference.image_size=64"],
    "scored": ["evaluate", *SCORING, "repeat=b1", "prompt=jitter"],
    "fused": ["evaluate", *SCORING, "repeat=b1", "views=[{size:64,margin:0.5}]"],
    "trained": ["train_lora", *SCORING, "epochs=1"],
    "outlined": ["segment", *COMMON, "image_size=64", "input=survey", "boxes=boxes.csv"],
}
# These name the machine's folders, or are large pictures that only people read.
LEFT_OUT = ("hydra.yaml", "*.log", "heatmap.png", "overlays/*")


def write_weights():
    """Each tensor repeats its first values, so that the file takes little room in the archive."""
    state = load_file(write_tiny_sam("random.safetensors"))
    for name, tensor in state.items():
        state[name] = torch.from_numpy(np.resize(tensor.flatten()[:37].numpy(), tensor.shape))
    save_file(state, "tiny.safetensors")
    Path("random.safetensors").unlink()


def write_inputs():
    rng = np.random.default_rng(0)
    for folder in ("labelled/images", "labelled/masks", "survey"):
        Path(folder).mkdir(parents=True)
    for number in range(10):
        mask = np.zeros((32, 40), np.uint8)
        mask[8 : 16 + number, 10:30] = 1
        grey = rng.integers(60, size=mask.shape, dtype=np.uint8) + 150 * mask + 20
        Image.fromarray(grey).save(f"labelled/images/{number}.png")
        Image.fromarray(mask).save(f"labelled/masks/{number}.png")
    Image.fromarray(grey).save("survey/picture.png")
    grid = {"crs": "EPSG:32619", "transform": Affine(0.5, 0, 500000, 0, -0.5, 5365000)}
    with rasterio.open("survey/mosaic.tif", "w", "GTiff", 40, 32, 1, dtype="uint8", **grid) as file:
        file.write(grey, 1)
    Path("boxes.csv").write_text(
        "image,name,x_min,y_min,x_max,y_max\npicture.png,Barge,8,6,32,26\nmosaic.tif,Tug,8,6,32,26\n"
    )


def main():
    archive = Path(sys.argv[1]).absolute()
    with TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_weights()
        write_inputs()
        Path("commands.json").write_text(json.dumps(COMMANDS, indent=1))
        for folder, command in COMMANDS.items():
            sys.argv = ["rbsam", *command, f"hydra.run.dir={folder}"]
            cli.main()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
            for path in sorted(Path().rglob("*")):
                if path.is_file() and not any(map(path.match, LEFT_OUT)):
                    packed.write(path)


if __name__ == "__main__":
    main()
