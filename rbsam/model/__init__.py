"""SAM's weights, and the encoder that repeats blocks."""
