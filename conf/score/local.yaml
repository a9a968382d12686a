# q = g_local
rule: local
eps: ${backbone.eps}
nu: ${backbone.nu}
lam: ${backbone.lam}
