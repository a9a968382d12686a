# @package _global_
# @jobs select,evaluate,segment
# Less work: candidates race, and a box gets two views.
race: true
views:
  - {size: 448, margin: 1.6, repeat: false, mirror: true}
  - {size: 224, margin: 0.2, repeat: true}
