"""Label-free block selection: the measurements (torch) and the score (numpy)."""
