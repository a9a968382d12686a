# q = g_local
_target_: rbsam.gtee.score.LocalScore
eps: ${backbone.eps}
nu: ${backbone.nu}
lam: ${backbone.lam}
