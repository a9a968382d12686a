# q = D / (eps + A)
rule: no_drift
eps: ${backbone.eps}
nu: 0
lam: ${backbone.lam}
