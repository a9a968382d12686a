# @package _global_
# @jobs select
# Does it help to take an image of every site? 500 stratified sets.
# Add reference=uniform for the sets to compare them with.
defaults:
  - override /logger: wandb
  - override /reference: stratified

hydra:
  sweeper:
    params:
      seed: range(500)
