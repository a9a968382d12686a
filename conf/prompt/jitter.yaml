# The tight box, each side moved at random; the same boxes for every model.
kind: jitter
jitter: 10  # pixels at most, in or out
seed: ${seed}
