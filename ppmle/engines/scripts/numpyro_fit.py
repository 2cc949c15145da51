"""The part of an exported NumPyro program that is the same for every model."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.flatten_util import ravel_pytree
from numpyro.infer.util import constrain_fn, log_density, unconstrain_fn

MOST_ROUNDS = 40  # of BFGS, each from a fresh Hessian; a regular model needs a few
MOST_ITERATIONS = 200  # in one round, after which a fresh Hessian serves better
LEAST_GAIN = 1e-11  # of log-likelihood in a round: any less is rounding error
GRADIENT_TOLERANCE = 1e-7  # along axes whose unit is about one standard error
LEAST_EIGENVALUE = 1e-14  # of a Hessian with a unit diagonal: any less is rounding error
DIFFERENCE = 1e-4  # the step of a difference, as a share of a standard error or of the value
MOST_SHRINKING = 1e4  # of that step in one pass, since the last pass may have been far off
LEAST_ULPS = 100  # in that step, so that it is not lost in the rounding of the value
MOST_NONLINEAR = 100  # how far a change may exceed its linear prediction before an error is NaN


def maximise(model: Callable, data: dict, start: dict) -> dict:
    """Return the estimates, their standard errors and the log-likelihood."""
    x, unravel = ravel_pytree(unconstrain_fn(model, (), data, start))

    def sites(x: jax.Array, deterministic: bool = True) -> dict:
        return constrain_fn(model, (), data, unravel(x), return_deterministic=deterministic)

    def loss(x: jax.Array) -> jax.Array:
        # No Jacobian: with it, the mode would not be the maximum-likelihood estimate.
        loglik, _ = log_density(model, (), data, sites(x, deterministic=False))
        return -loglik

    gradient = jax.jit(jax.grad(loss))
    one_round = jax.jit(partial(search, loss))
    lowest = jnp.inf
    for _ in range(MOST_ROUNDS):
        before = lowest
        x, lowest = one_round(x, difference_hessian(gradient, x))
        has_gained = before - lowest > LEAST_GAIN
        if not has_gained:
            break
    se = jax.jit(partial(standard_errors, sites))(x, covariance_root(gradient, x))
    return {"estimates": sites(x), "se": se, "loglik": -lowest, "optimiser": "BFGS"}


def difference_hessian(gradient: Callable, at: jax.Array) -> np.ndarray:
    """Return the Hessian from central differences of the gradient.

    jax.hessian lacks some second derivatives, and takes minutes to compile others, such as the
    beta function's.
    """
    x = np.asarray(at)
    longest = DIFFERENCE * np.maximum(np.abs(x), 1)
    shortest = LEAST_ULPS * np.spacing(np.abs(x))
    step = longest
    for _ in range(3):  # each pass fits the steps to the curvature that the last one found
        rows = []
        for h in np.diag(step):
            ahead = x + h
            behind = x - h
            rows.append(np.subtract(gradient(ahead), gradient(behind)) / np.sum(ahead - behind))
        with np.errstate(all="ignore"):
            fitted = np.nan_to_num(DIFFERENCE / np.sqrt(np.abs(np.diag(rows))), nan=0)
        step = np.clip(fitted, np.maximum(step / MOST_SHRINKING, shortest), longest)
    return (np.array(rows) + np.transpose(rows)) / 2


def principal_axes(hessian: np.ndarray) -> jax.Array:
    """Return columns along which the Hessian is the identity, as far as it is positive."""
    size = jnp.sqrt(jnp.abs(jnp.diag(hessian)))
    size = jnp.where(size > 0, size, 1)
    values, vectors = jnp.linalg.eigh(jnp.nan_to_num(hessian / jnp.outer(size, size)))
    return vectors / size[:, None] / jnp.sqrt(jnp.where(values > LEAST_EIGENVALUE, values, 1))


def covariance_root(gradient: Callable, x: jax.Array) -> jax.Array:
    """Return R for which R'R is the covariance, or NaN if x is no strict maximum."""
    hessian = difference_hessian(gradient, x)
    free = np.diag(hessian) != 0  # the others have reached a bound, and are fixed there
    axes = np.eye(len(x))[:, free]
    hessian = hessian[np.ix_(free, free)]
    # Differences along the coordinates lose their digits if those are nearly collinear.
    for _ in range(2):
        axes = axes @ np.asarray(principal_axes(hessian))
        rows = []
        for axis in axes.T:
            h = DIFFERENCE / max(1, np.max(np.abs(axis) / np.maximum(np.abs(x), 1)))
            rows.append(
                np.subtract(gradient(x + h * axis), gradient(x - h * axis)) @ axes / (2 * h)
            )
        hessian = np.reshape(rows, hessian.shape)
        hessian = (hessian + hessian.T) / 2
    return jnp.linalg.inv(jnp.linalg.cholesky(hessian)) @ axes.T


def search(loss: Callable, x: jax.Array, hessian: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Run BFGS once, and return the best point found and its loss."""
    # BFGS begins as if the Hessian were the identity, so it is given axes in which it is.
    axes = principal_axes(hessian)
    options = {"gtol": GRADIENT_TOLERANCE, "maxiter": MOST_ITERATIONS}
    optimiser = numpyro.optim.Minimize(method="BFGS", options=options)
    state = optimiser.init(jnp.zeros(len(x)))
    _, state = optimiser.eval_and_update(lambda z: (loss(x + axes @ z), None), state)

    # Where the line search has failed, a short step downhill lets the next round go on.
    downhill = -axes.T @ jax.grad(loss)(x)
    short_steps = [downhill / shrinking for shrinking in (1, 4, 16, 64)]
    moves = [optimiser.get_params(state), *short_steps, 0 * x]
    trials = x + jnp.stack(moves) @ axes.T
    losses = jnp.nan_to_num(jax.vmap(loss)(trials), nan=jnp.inf, neginf=jnp.inf)
    return trials[losses.argmin()], losses.min()


def standard_errors(sites: Callable, x: jax.Array, root: jax.Array) -> dict:
    """Carry the covariance to the model's sites by the delta method."""

    def flat_sites(x: jax.Array) -> jax.Array:
        return ravel_pytree(sites(x))[0]

    estimates, unravel = ravel_pytree(sites(x))
    slopes = jax.jacrev(flat_sites)(x)  # an ODE has no forward derivative
    se = jnp.linalg.norm(root @ slopes.T, axis=0)

    # At a bound the transform flattens out, and would give a tiny error with no meaning.
    step = jnp.linalg.norm(root, axis=0)
    change_ahead = abs(flat_sites(x + step) - estimates)
    change_behind = abs(flat_sites(x - step) - estimates)
    regular = jnp.maximum(change_ahead, change_behind) < MOST_NONLINEAR * abs(slopes) @ step
    return unravel(jnp.where(regular, se, jnp.nan))
