# @package _global_
# @jobs select,evaluate,segment
# Less work: candidates race, and a box gets one small view.
race: true
views:
  - {size: 448, margin: 0.7, repeat: true, mirror: true}
