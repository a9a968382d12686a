# Drawn from the pool without replacement.
kind: uniform
size: 100
image_size: 256
seed: ${seed}
