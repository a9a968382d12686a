# The constant grid as a W&B sweep, for agents on several machines:
#   wandb sweep --project rbsam sweeps/wandb/constants.yaml
#   wandb agent ENTITY/rbsam/SWEEP_ID
name: constants
program: rbsam
method: grid
metric:
  name: selection/gap
  goal: maximize
parameters:
  score.eps:
    values: [0.001, 0.003, 0.01, 0.03, 0.1]
  score.nu:
    values: [0, 0.001, 0.01, 0.03, 0.1]
  score.lam:
    values: [0, 0.1, 0.25, 0.5, 1]
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - select
  - data=demo  # your data settings go here, one to a line; W&B stores this file
  - logger=wandb
  - logger.study=constants
  - ${args_no_hyphens}
