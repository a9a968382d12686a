# The tight box, each side moved at random; the same boxes for every model.
_target_: rbsam.data.prompts.JitterPrompt
jitter: 10  # pixels at most, in or out
seed: ${seed}
