# q = D / (eps + A) - nu M;  Q = median(q) - lam MAD(q)
_target_: rbsam.gtee.score.Score
eps: ${backbone.eps}
nu: ${backbone.nu}
lam: ${backbone.lam}
