# The LightningDataModule. Its values follow the job's settings of the same names.
_target_: rbsam.training.datamodule.LabelledDataModule
batch_size: ${batch_size}
workers: ${workers}
seed: ${seed}
