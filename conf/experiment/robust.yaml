# @package _global_
# @jobs select,evaluate,segment,detect,report
# A choice that empty seabed does not sway: screen the whole pool, and measure what shows structure.
reference:
  size: 1000
structured: 20
