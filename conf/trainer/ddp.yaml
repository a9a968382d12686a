# One process for each device. On a CPU, set trainer.devices=2.
accelerator: auto
devices: auto
