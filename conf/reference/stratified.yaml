# One image of every site, then the rest drawn uniformly.
_target_: rbsam.data.reference.StratifiedSampler
size: 100
image_size: 256
seed: ${seed}
