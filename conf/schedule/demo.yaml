# @package _global_
# Short and small, so that the demo trains in minutes on a CPU.
image_size: 448
epochs: 6
