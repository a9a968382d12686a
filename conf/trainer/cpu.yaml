_target_: lightning.Trainer
accelerator: cpu
devices: 1  # more starts that many processes
