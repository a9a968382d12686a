# A GPU where there is one. Any other argument of the Trainer may be added, here or as trainer.NAME=.
_target_: lightning.Trainer
accelerator: auto
devices: 1
