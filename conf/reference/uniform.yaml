# Drawn from the pool without replacement.
_target_: rbsam.data.reference.UniformSampler
size: 100
image_size: 256
seed: ${seed}
