# The settings and every logged number, under csv/ in the run folder.
_target_: lightning.pytorch.loggers.CSVLogger
save_dir: ${hydra:runtime.output_dir}
name: csv
