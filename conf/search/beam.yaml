# As greedy, but several models go on after each step.
_target_: rbsam.gtee.search.Search
depth: 3  # steps at most
span: 2  # blocks that one step repeats, at most
width: 3  # models kept
