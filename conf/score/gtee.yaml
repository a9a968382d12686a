# q = D / (eps + A) - nu M;  Q = median(q) - lam MAD(q)
rule: gtee
eps: ${backbone.eps}
nu: ${backbone.nu}
lam: ${backbone.lam}
