# @package _global_
# @jobs select,evaluate,segment,detect,report
# Less work: candidates race, and a box gets fewer or smaller views.
precision: fastest  # bf16 on a CPU that has it
race: true
# A backbone that lists no fast_views of its own gets these, which were chosen with vit_b.
views: >-
  ${oc.select:backbone.fast_views,[
  {size:448,margin:1.6,repeat:false,mirror:true},
  {size:224,margin:0.2,repeat:true}]}
