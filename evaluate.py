"""Score SAM and RB-SAM against masks. See `python evaluate.py --help`."""

from rbsam.cli import main

if __name__ == "__main__":
    main("evaluate")
# Hydra's shell completion serves only scripts that mention @hydra.main; jobs/launch.py uses it.
