# @package _global_
# @jobs select,evaluate,segment,detect,report
# Less work: candidates race, and a box gets two views.
precision: fastest  # bf16 on a CPU that has it
race: true
views:
  - {size: 448, margin: 1.6, repeat: false, mirror: true}
  - {size: 224, margin: 0.2, repeat: true}
