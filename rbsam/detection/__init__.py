"""From a picture to scored boxes: frozen features, a small trained head, and windows."""

MIN_SCORE = 0.6  # finds that score less are left out by default
LOWEST_SCORE = 0.05  # a cell that scores less gives no box
