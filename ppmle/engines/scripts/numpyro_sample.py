"""The part of an exported NumPyro program that draws from the posterior."""

from collections.abc import Callable

import jax
import numpy as np
from numpyro import infer


def sample(
    model: Callable,
    data: dict,
    start: dict,
    draws: int = 1000,
    chains: int = 4,
    seed: int = 0,
    target_accept: float = 0.8,
) -> dict:
    """Return each site's draws (chains, draws, ...) by NUTS, and how many of them diverged."""
    kernel = infer.NUTS(
        lambda: model(**data),
        init_strategy=infer.init_to_value(values=start),
        target_accept_prob=target_accept,
    )
    # Mapped, so that the chains share one compilation.
    mcmc = infer.MCMC(
        kernel,
        num_warmup=draws,
        num_samples=draws,
        num_chains=chains,
        chain_method=lambda one_chain: lambda keys: jax.lax.map(one_chain, keys),
        progress_bar=False,
    )
    mcmc.run(jax.random.key(seed))
    sites = mcmc.get_samples(group_by_chain=True)
    divergences = int(mcmc.get_extra_fields()["diverging"].sum())
    return {"draws": {name: np.asarray(x) for name, x in sites.items()}, "divergences": divergences}
