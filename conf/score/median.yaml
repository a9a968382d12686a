# Q = median(q)
rule: median
eps: ${backbone.eps}
nu: ${backbone.nu}
lam: 0
