"""Train the locator's head, which ships as rbsam/outline/locator.safetensors.

    python benchmarks/train_locator.py DATA rbsam/outline/locator.safetensors

Only the train parts of DATA's wreck-boxes, seabed and marine-debris are used.
"""

import argparse
from pathlib import Path

import torch
from tqdm import tqdm

from rbsam.detection.features import Extractor
from rbsam.outline.locator import FEATURES
from rbsam.survey.input_files import input_options
from rbsam.survey.labelled import read_parts
from rbsam.training.detector_windows import WindowDrawer
from rbsam.training.locator import Prompted, fit
from rbsam.training.locator_windows import Example, masked_examples

BOXED_WINDOWS, MASKED_WINDOWS = 2200, 530


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    settings = parser.parse_args()
    data = settings.data

    options = input_options(None, None, None, "normal", None)
    drawer = WindowDrawer(
        read_parts(data / "wreck-boxes", options, empty=data / "seabed")["train"], 0
    )
    examples = [Example(*drawer.draw(number), None) for number in range(BOXED_WINDOWS)]
    examples += masked_examples(data / "marine-debris/train", data / "seabed/train", MASKED_WINDOWS)
    extractor = Extractor(FEATURES, FEATURES.find_weights())
    features = [extractor(torch.from_numpy(each.grey)[None])[0].numpy() for each in tqdm(examples)]
    fit(Prompted(examples, features), settings.output)


if __name__ == "__main__":
    main()
