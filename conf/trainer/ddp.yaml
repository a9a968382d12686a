# One process for each device. On a CPU, set trainer.devices=2.
_target_: lightning.Trainer
accelerator: auto
devices: auto
