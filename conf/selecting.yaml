defaults:
  - score: gtee
  - reference: prefix
  - search: single
  - _self_

structured: null  # choose on at most this many reference images: those that show most structure
race: false  # stop measuring a candidate once it is out of the race
