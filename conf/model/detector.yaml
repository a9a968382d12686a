# The detector's LightningModule. Its values follow the job's settings of the same names.
_target_: rbsam.training.detector.WreckDetector
width: 64
dropout: 0.2
seed: ${seed}
optimizer:
  _target_: rbsam.training.muon.Muon
  _partial_: true
  lr: ${lr}
  weight_decay: ${weight_decay}
