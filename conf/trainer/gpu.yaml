_target_: lightning.Trainer
accelerator: gpu
devices: 1
