# q = D / (eps + A)
_target_: rbsam.gtee.score.NoDriftScore
eps: ${backbone.eps}
nu: ${backbone.nu}  # ignored
lam: ${backbone.lam}
