"""Choose the block to repeat, from unlabelled images. See `python select.py --help`."""

if __name__ == "__main__":
    from rbsam.cli import main

    main("select")
elif __name__ == "select":
    # Something wants the standard library's module of this name, which this file hides.
    import os
    import sys
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    here = os.path.dirname(os.path.realpath(__file__))  # noqa: PTH120
    elsewhere = [entry for entry in sys.path if os.path.realpath(entry) != here]
    spec = PathFinder.find_spec("select", elsewhere)
    sys.modules["select"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["select"])
# Hydra's shell completion serves only scripts that mention @hydra.main; jobs/launch.py uses it.
