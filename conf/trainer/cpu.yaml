accelerator: cpu
devices: 1  # more starts that many processes
