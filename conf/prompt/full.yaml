# The whole image.
_target_: rbsam.data.prompts.FullPrompt
