# The smallest box around the target.
_target_: rbsam.data.prompts.TightPrompt
