# The first images of the pool, which is ordered by the hash of each file name.
_target_: rbsam.data.reference.PrefixSampler
size: 100
image_size: 256
