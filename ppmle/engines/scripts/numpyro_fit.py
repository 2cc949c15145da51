"""The part of an exported NumPyro program that is the same for every model."""

import json
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpyro
from jax.flatten_util import ravel_pytree
from numpyro.infer.util import constrain_fn, log_density, unconstrain_fn


def load(path: Path) -> dict:
    """Read the data and the starting values, in double precision."""
    numpyro.enable_x64()
    groups = json.loads(path.read_text(encoding="utf-8"))
    data = {n: x if isinstance(x, int) else jnp.array(x) for n, x in groups["data"].items()}
    return {"data": data, "start": {n: jnp.array(x) for n, x in groups["start"].items()}}


def maximise(model: Callable, data: dict, start: dict) -> dict:
    """Return the estimates, their standard errors and the log-likelihood."""
    x, unravel = ravel_pytree(unconstrain_fn(model, (), data, start))

    def sites(x: jax.Array, deterministic: bool = True) -> dict:
        return constrain_fn(model, (), data, unravel(x), return_deterministic=deterministic)

    def loss(x: jax.Array) -> jax.Array:
        # No Jacobian: with it, the mode would not be the maximum-likelihood estimate.
        return -log_density(model, (), data, sites(x, deterministic=False))[0]

    gradient = jax.jit(jax.grad(loss))
    exact = jax.jit(jax.hessian(loss))

    def hessian(x: jax.Array) -> jax.Array:
        try:
            return exact(x)
        except (NotImplementedError, ValueError):  # JAX lacks some second derivatives
            steps = 1e-5 * jnp.eye(len(x))
            return jnp.stack([gradient(x + h) - gradient(x - h) for h in steps]) / 2e-5

    @jax.jit
    def search(x: jax.Array, curvature: jax.Array) -> tuple[jax.Array, jax.Array]:
        # BFGS begins as if the Hessian were the identity, so it is given axes in which it is.
        size = jnp.sqrt(jnp.abs(jnp.diag(curvature)))
        size = jnp.where(size > 0, size, 1)
        values, vectors = jnp.linalg.eigh(jnp.nan_to_num(curvature / jnp.outer(size, size)))
        axes = vectors / size[:, None] / jnp.sqrt(jnp.where(values > 1e-14, values, 1))
        optimiser = numpyro.optim.Minimize(method="BFGS", options={"gtol": 1e-7, "maxiter": 200})
        _, state = optimiser.eval_and_update(
            lambda z: (loss(x + axes @ z), None), optimiser.init(jnp.zeros(len(x)))
        )
        # Where the line search has failed, a short step downhill lets the next round go on.
        downhill = -axes.T @ jax.grad(loss)(x)
        moves = [optimiser.get_params(state), *(downhill / 4**k for k in range(4)), 0 * x]
        trials = x + jnp.stack(moves) @ axes.T
        losses = jnp.nan_to_num(jax.vmap(loss)(trials), nan=jnp.inf, neginf=jnp.inf)
        return trials[losses.argmin()], losses.min()

    lowest = jnp.inf
    for _ in range(40):
        before = lowest
        x, lowest = search(x, hessian(x))
        if not before - lowest > 1e-11:
            break

    @jax.jit
    def errors(x: jax.Array, curvature: jax.Array) -> dict:
        root = jnp.linalg.inv(jnp.linalg.cholesky(curvature))
        estimates, restore = ravel_pytree(sites(x))
        slopes = jax.jacfwd(lambda x: ravel_pytree(sites(x))[0])(x)
        # At a bound the transform flattens out, and would give a tiny error with no meaning.
        reach = jnp.linalg.norm(root, axis=0)
        moved = jnp.maximum(
            *(abs(ravel_pytree(sites(x + h))[0] - estimates) for h in (reach, -reach))
        )
        regular = moved < 100 * abs(slopes) @ reach
        return restore(jnp.where(regular, jnp.linalg.norm(root @ slopes.T, axis=0), jnp.nan))

    se = errors(x, hessian(x))
    return {"estimates": sites(x), "se": se, "loglik": -lowest, "optimiser": "BFGS"}
