# Event files under tensorboard/ in the run folder. See them with: tensorboard --logdir outputs
_target_: lightning.pytorch.loggers.TensorBoardLogger
save_dir: ${hydra:runtime.output_dir}
name: tensorboard
default_hp_metric: false
