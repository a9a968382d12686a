# The first images of the pool, which is ordered by the hash of each file name.
kind: prefix
size: 100
image_size: 256
