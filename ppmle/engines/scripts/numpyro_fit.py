"""The part of an exported NumPyro program that is the same for every model."""

import json
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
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

    def hessian(at: jax.Array) -> np.ndarray:
        # Differences of the gradient: jax.hessian lacks some second derivatives, and takes
        # minutes to compile others, such as the beta function's.
        x = np.asarray(at)
        step = longest = 1e-4 * np.maximum(np.abs(x), 1)
        for _ in range(3):  # each pass fits the steps to the curvature that the last one found
            ends = [(x + h, x - h) for h in np.diag(step)]
            rows = [np.subtract(gradient(a), gradient(b)) / np.sum(a - b) for a, b in ends]
            with np.errstate(all="ignore"):
                fitted = np.nan_to_num(1e-4 / np.sqrt(np.abs(np.diag(rows))), nan=0)
            step = np.clip(fitted, np.maximum(step / 1e4, 100 * np.spacing(np.abs(x))), longest)
        return (np.array(rows) + np.transpose(rows)) / 2

    @jax.jit
    def search(x: jax.Array, curvature: np.ndarray) -> tuple[jax.Array, jax.Array]:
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
    def errors(x: jax.Array, curvature: np.ndarray) -> dict:
        free = jnp.diag(curvature) != 0  # the others have reached a bound, and are held there
        held = jnp.where(jnp.outer(free, free), curvature, jnp.eye(len(x)))
        root = jnp.linalg.inv(jnp.linalg.cholesky(held)) * free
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
