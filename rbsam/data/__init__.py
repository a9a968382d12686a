"""Files to samples: images, data sets, folds and prompts. Nothing here imports torch."""
