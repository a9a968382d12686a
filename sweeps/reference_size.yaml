# @package _global_
# @jobs select
# How many reference images does the choice need? The first n, and n drawn at random.
# For many draws of each size, add reference=uniform 'seed=range(500)'.
defaults:
  - override /logger: wandb

hydra:
  sweeper:
    params:
      reference: prefix,uniform
      reference.size: 25,50,75,100,200,300,400,500,600,700,800,900,1000
