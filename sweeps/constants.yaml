# @package _global_
# @jobs select
# Does the choice depend on the score's constants? 125 settings.
defaults:
  - override /logger: wandb

hydra:
  sweeper:
    params:
      score.eps: 0.001,0.003,0.01,0.03,0.1
      score.nu: 0,0.001,0.01,0.03,0.1
      score.lam: 0,0.1,0.25,0.5,1
