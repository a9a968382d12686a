# @package _global_
# @jobs train_lora
# SonarSAM-LoRA, trained five times and scored on the fold that it did not see.
defaults:
  - override /logger: wandb

hydra:
  sweeper:
    params:
      fold: 0,1,2,3,4
