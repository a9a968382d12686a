# The tight box, grown about its centre and not clipped to the image.
kind: expand
expand: 0.1  # share of its width and height
