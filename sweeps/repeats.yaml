# @package _global_
# @jobs evaluate
# The selected block beside each of ViT-B's fixed repeats.
# The first job measures every candidate from one shared prefix; the others find them stored.
defaults:
  - override /logger: wandb

hydra:
  sweeper:
    params:
      repeat: all,selected,b0,b1,b2,b3,b4,b5,b6,b7,b8,b9,b10,b11
