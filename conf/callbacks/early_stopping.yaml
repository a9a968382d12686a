# Stop training once the validation IoU has not risen for some epochs.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val/iou
  mode: max
  patience: 5
