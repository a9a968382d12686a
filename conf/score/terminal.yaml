# q = D - nu M
rule: terminal
eps: ${backbone.eps}
nu: ${backbone.nu}
lam: ${backbone.lam}
