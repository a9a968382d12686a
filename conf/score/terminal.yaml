# q = D - nu M
_target_: rbsam.gtee.score.TerminalScore
eps: ${backbone.eps}
nu: ${backbone.nu}
lam: ${backbone.lam}
