# Choose the block to repeat, from unlabelled images:
#   rbsam select data=folder data.root=survey/images
#   rbsam select data=folder data.root=survey/lines +experiment=robust
#   rbsam select -m score.eps=0.001,0.01,0.1
defaults:
  - common
  - data: demo
  - selecting
  - _self_
