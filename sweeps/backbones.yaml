# @package _global_
# @jobs evaluate,select
# The three backbones: the block that each selects and, under evaluate, its IoU.
# The paper picked the score constants of ViT-L and ViT-H after seeing the labels.
defaults:
  - override /logger: wandb

hydra:
  sweeper:
    params:
      backbone: vit_b,vit_l,vit_h
