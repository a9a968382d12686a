"""The whole `rbsam select` command on an empty store, beside the paper's procedure on stock blocks.

    python benchmarks/select_time.py FOLDER [--images 100] [--resume]

FOLDER must hold that many images. The paper's procedure costs the same for every image, so it is
timed on a few, just before and just after each command, and scaled up. It is not charged for
starting Python, loading the model or reading the images; the command is.
"""

import json
import tempfile
from pathlib import Path

import torch
from harness import Results, in_new_process, resumable_parser, seconds_of, show
from peers import papers_procedure

import rbsam
from rbsam.gtee.energy import intensity_graph

STOCK_IMAGES = 2  # timed on each side of a command
SIZE = 256  # the input size of selection
COMMANDS = {"rbsam select": [], "rbsam select +experiment=fast": ["+experiment=fast"]}


def stock_seconds(encoder: torch.nn.Module) -> float:
    """The mean time of the paper's procedure for one image, in fp32."""
    image = torch.randn(1, 3, SIZE, SIZE)
    graph = intensity_graph(torch.randint(256, (1, SIZE, SIZE)), SIZE // 16)
    times = [
        seconds_of(lambda: papers_procedure(encoder, image, graph)) for _ in range(STOCK_IMAGES)
    ]
    return sum(times) / STOCK_IMAGES


def compare(encoder: torch.nn.Module, folder: Path, images: int, name: str) -> dict:
    """The seconds of one of COMMANDS and of the paper's procedure, and the chosen block."""
    before = stock_seconds(encoder)
    with tempfile.TemporaryDirectory() as scratch:
        data = ["data=folder", f"data.root={folder}", f"reference.size={images}"]
        where = ["trainer=cpu", f"cache_dir={scratch}", f"hydra.run.dir={scratch}/run"]
        seconds, _ = in_new_process(["-m", "rbsam", "select", *data, *where, *COMMANDS[name]])
        selection = json.loads(Path(scratch, "run/selection.json").read_bytes())
    stock = images * (before + stock_seconds(encoder)) / 2
    return {"seconds": {"the paper's procedure": stock, name: seconds}, "block": selection["block"]}


if __name__ == "__main__":
    parser = resumable_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=100)
    options = parser.parse_args()
    results = Results("select_time", options.resume)
    torch.set_grad_enabled(False)
    encoder = rbsam.load_predictor("vit_b", device="cpu").model.image_encoder
    for name in COMMANDS:
        case = (options.folder, options.images, name)
        result = results.get(str(case), compare, encoder, *case)
        show(f"Choosing B{result['block']} from {options.images} images", result["seconds"])
