"""From a picture to scored boxes: frozen features, a small trained head, and windows.

The attribute `rbsam.detect` is the function of that name, so reach this package's modules with
`from rbsam.detection.search import ...`.
"""

MIN_SCORE = 0.7  # finds that score less are left out by default
