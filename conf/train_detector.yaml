# Train the detector's head on people's boxes, anew or from the one that rbsam brings:
#   rbsam train_detector data.root=wrecks data.empty=seabed
#   rbsam train_detector data.root=my_sonar start=shipped windows=1024 epochs=4 lr=5e-4
defaults:
  - _self_  # first, so that a trainer of your own can replace the arguments below
  - running
  - labelled
  - model: detector
  - datamodule: windows

start: null  # shipped, or a detector.safetensors: go on from that head, and take its features
windows: 6144  # drawn from the inputs once; each takes 0.4 MB of the cache
epochs: 6
lr: 4.0e-3
weight_decay: 0.15
batch_size: 8  # windows in an optimiser step, in each process

features:
  repo: facebook/dinov2-small
  revision: ed25f3a31f01632728cabb09d1542f84ab7b0056
  weights: null  # its model.safetensors; null downloads it once
  width: 384
  heads: 6
  blocks: [8, 12]  # whose outputs the head reads, from 1

trainer:
  max_epochs: ${epochs}
  gradient_clip_val: 1.0
  log_every_n_steps: 10
