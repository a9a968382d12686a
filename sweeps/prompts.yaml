# @package _global_
# @jobs evaluate
# Loose boxes: the tight box, the box grown by 10% and by 20%, and the whole image.
defaults:
  - override /logger: wandb
  - override /prompt: expand

hydra:
  sweeper:
    params:
      prompt: tight,{expand:0.1},{expand:0.2},full
