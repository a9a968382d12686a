# The detector's LightningDataModule. Its values follow the job's settings of the same names.
_target_: rbsam.training.detector_data.WindowsDataModule
windows: ${windows}
batch_size: ${batch_size}
seed: ${seed}
