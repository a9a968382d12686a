# Q = median(q)
_target_: rbsam.gtee.score.MedianScore
eps: ${backbone.eps}
nu: ${backbone.nu}
lam: ${backbone.lam}  # ignored
