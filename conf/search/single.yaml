# The paper's choice: one block, once.
_target_: rbsam.gtee.search.Search
depth: 0
