# @package _global_
# @jobs select,evaluate,segment,detect,report
# Less work: candidates race, and a box gets fewer views.
precision: fastest  # bf16 on a CPU that has it
race: true
views: ${oc.select:views_for.${backbone.name},${views_for.other}}
views_for:
  sam2_tiny:
    - {size: 448, margin: 0.7, mirror: true}
  other:  # chosen with vit_b
    - {size: 448, margin: 1.6, repeat: false, mirror: true}
    - {size: 224, margin: 0.2, repeat: true}
