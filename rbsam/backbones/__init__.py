"""The pretrained models, and how their encoders run with repeated blocks."""
