# One click, where the target is furthest from its edge.
_target_: rbsam.data.prompts.PointPrompt
