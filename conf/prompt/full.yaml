# The whole image.
kind: full
