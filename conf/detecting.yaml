# The search for wrecks, for `detect` and `evaluate_detector` alike.
detector: null  # a detector.safetensors from train_detector; null is the one that rbsam brings
min_score: 0.6  # finds that score less are left out
min_size: null  # the shortest wreck in metres, or pixels without a scale; null is 5 m, or 1/16 of the shorter side
features:
  weights: null  # DINOv2's model.safetensors; null downloads it once
