defaults:
  - reading
  - _self_

input: null  # the survey: a file, or a folder of them
