# Create the W&B workspaces: constant grid, reference size, candidates against IoU, LoRA training.
#   rbsam dashboards entity=my-team
defaults:
  - runs
  - _self_

project: rbsam  # as logger.project of the runs
entity: null  # your default one
