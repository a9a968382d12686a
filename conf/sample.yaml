# Write a small simulated survey, with boxes and the truth, to try the survey commands on:
#   rbsam sample hydra.run.dir=sample
defaults:
  - runs
  - logger: none
  - _self_
