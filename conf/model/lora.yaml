# The LightningModule. Its values follow the job's settings of the same names.
_target_: rbsam.training.lora.SonarSamLoRA
rank: ${rank}
warmup_epochs: ${warmup_epochs}
quality_loss: ${quality_loss}
checkpointing: ${checkpointing}
seed: ${seed}
optimizer:
  _target_: torch.optim.Adam
  _partial_: true
  lr: ${lr}
  weight_decay: ${weight_decay}
