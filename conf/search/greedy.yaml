# Add the best block or span, again and again, while one has a positive Q.
_target_: rbsam.gtee.search.Search
depth: 3  # steps at most
span: 2  # blocks that one step repeats, at most
