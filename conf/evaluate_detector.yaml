# Score the detector against people's boxes:
#   rbsam evaluate_detector data.root=wrecks data.empty=seabed
#   rbsam evaluate_detector data.root=my_sonar part=val detector=outputs/train_detector/RUN
defaults:
  - running
  - labelled
  - detecting
  - _self_

part: null  # train, val, test or all; null is test, or else val, or else all
precision: auto  # fp32, fp16 or bf16; auto is the fastest that the device has
examples: 24  # of the worst misses, and of the worst false alarms
