"""Train the supervised comparator, SonarSAM-LoRA. See `python train_lora.py --help`."""

from rbsam.cli import main

if __name__ == "__main__":
    main("train_lora")
# Hydra's shell completion serves only scripts that mention @hydra.main; jobs/launch.py uses it.
