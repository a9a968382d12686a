# One image of every site, then the rest drawn uniformly.
kind: stratified
size: 100
image_size: 256
seed: ${seed}
