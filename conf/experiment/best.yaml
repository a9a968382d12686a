# @package _global_
# @jobs evaluate,segment,detect,report
# The best masks without training: three views of each box vote, and the shadow is cut away.
views:
  - {size: 448, margin: 1.6, repeat: false, mirror: true}
  - {size: 448, margin: 0.7, repeat: true, mirror: true}
  - {size: 224, margin: 0.2, repeat: false}
