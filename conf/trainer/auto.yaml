# A GPU where there is one.
accelerator: auto
devices: 1
