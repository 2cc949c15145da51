"""Integrates latent coordinates z out of a joint log-density f(u, z), leaving a ``Likelihood``.

The marginal log-likelihood of the parameters u is log ∫ exp f(u, z) dz. The modules, in the order
in which they build on each other:

``rounds``, ``elimination``
    Sparse LDL' factors of A, which is minus the Hessian of f in z.
``joint``
    What a model must provide: f, its derivatives and its sparsity.
``modes``
    The maximum of f over z.
``rules``
    The Laplace approximation and adaptive Gauss-Hermite quadrature about that maximum.
``expansion``
    One rule's estimate, with its exact derivatives in u.
``refinement``, ``marginal``
    The choice of a rule that is accurate, and the ``Likelihood``.
``peaks``
    A check for other maxima, which a rule about one would miss.
``sampling``, ``corrected``, ``correcting``
    The Laplace approximation's error by Monte Carlo, and the likelihood with that error removed.
``restricted``
    REML's objective, which integrates the coefficients out too.
"""
