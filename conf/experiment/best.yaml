# @package _global_
# @jobs evaluate,segment,detect,report
# The best masks: those from the views of each box vote, and the shadow is cut away.
# A backbone that lists no best_views of its own gets these, which were chosen with vit_b.
views: >-
  ${oc.select:backbone.best_views,[
  {size:448,margin:1.6,repeat:false,mirror:true},
  {size:448,margin:0.7,repeat:true,mirror:true},
  {size:224,margin:0.2,repeat:false}]}
