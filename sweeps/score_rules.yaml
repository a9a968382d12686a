# @package _global_
# @jobs evaluate,select
# GTEE and its four ablations: the block that each selects and, under evaluate, its IoU.
defaults:
  - override /logger: wandb

hydra:
  sweeper:
    params:
      score: gtee,no_drift,median,terminal,local
