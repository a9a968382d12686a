# The tight box, grown about its centre and not clipped to the image.
_target_: rbsam.data.prompts.ExpandPrompt
expand: 0.1  # share of its width and height
