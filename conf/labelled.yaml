# Inputs with people's boxes, for `train_detector` and `evaluate_detector` alike.
defaults:
  - reading
  - _self_

data:
  root: null  # pictures, mosaics or lines; folders named train, val and test are its parts
  boxes: null  # a file or folder of boxes in any format; null looks for them in data.root
  empty: null  # a further folder, of inputs without wrecks
