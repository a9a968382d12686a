# @package _global_
# @jobs evaluate,segment,detect,report
# The best masks: several views of each box vote, and the shadow is cut away.
views: ${oc.select:views_for.${backbone.name},${views_for.other}}
views_for:
  sam2_tiny:
    - {size: 448, margin: 0.7, mirror: true}
    - {size: 224, margin: 0.2, repeat: false}
  other:  # chosen with vit_b
    - {size: 448, margin: 1.6, repeat: false, mirror: true}
    - {size: 448, margin: 0.7, repeat: true, mirror: true}
    - {size: 224, margin: 0.2, repeat: false}
