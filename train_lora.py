"""Train the supervised comparator, SonarSAM-LoRA. See `python train_lora.py --help`."""

from rbsam.cli import main

if __name__ == "__main__":
    main("train_lora")
