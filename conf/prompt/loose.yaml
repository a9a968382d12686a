# A box as people draw it: each side moved out at random. Every model gets the same boxes.
_target_: rbsam.data.prompts.LoosePrompt
slack: 0.25  # share of the tight box's width or height, at most
seed: ${seed}
