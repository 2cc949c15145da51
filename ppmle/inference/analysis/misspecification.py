"""White's information-matrix test."""

from typing import TYPE_CHECKING

import numpy as np

from ppmle.core.likelihood import Array, Problem
from ppmle.errors import InferenceError
from ppmle.inference.analysis.replicas import replicas, simulated_p_value
from ppmle.inference.fits.progress import showing_progress
from ppmle.inference.fits.selection import check_count, generator
from ppmle.numerics.covariances import score_information
from ppmle.report.hypothesis_record import HypothesisTest

if TYPE_CHECKING:
    from ppmle.inference.fits.result import Fit


def _indicators(problem: Problem, u: Array, root: Array) -> Array:
    """Return the distinct elements of H^-½ B H^-½ - I, in the basis ``root`` (p, p)."""
    used, basis = np.flatnonzero(root.any(0)), np.broadcast_to(root, (len(u), *root.shape))
    outer = score_information(problem, u, basis[..., used])[0]
    curvature = -problem.likelihood.curvature(u, problem.data_index, basis)[:, used[:, None], used]
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature))
    half = (vectors / np.sqrt(np.where(values > 0, values, np.nan))[:, None]) @ vectors.mT
    return (half @ outer @ half - np.eye(len(used)))[:, *np.triu_indices(len(used))]


def _distances(indicators: Array) -> tuple[Array, int]:
    """Return each row's squared Mahalanobis distance among them all, and how many columns vary.

    The correlations are shrunk towards zero, since there may be more columns than rows.
    """
    # Robust scales keep one wild row from hiding itself, and treat all the rows alike.
    centred = indicators - np.median(indicators, axis=0)
    spread = 1.2533 * np.abs(centred).mean(0)
    white = centred[:, spread > 1e-7] / spread[spread > 1e-7]
    count, width = white.shape
    left, sizes, _ = np.linalg.svd(white, full_matrices=False)
    shrink = width / (width + count / 4)
    return left**2 @ (sizes**2 / ((1 - shrink) * sizes**2 / count + shrink)), width


def information_test(
    fit: "Fit", *, replicates: int = 999, seed: int | None = None
) -> HypothesisTest:
    """Test whether the Hessian and the scores' outer product differ by more than chance.

    If the model is right they agree, and so do the kinds of standard error (White, Econometrica
    50, 1982). The test's χ² limit is far off in samples of any ordinary size, so both the
    covariance of the differences and the p-value come from refitting data drawn from the fit.
    """
    check_count(replicates, "replicates", 19)
    fit.require_likelihood_fit(what := "The information-matrix test")
    fit.require_maximum(what)
    fitted, rng = fit.require_model(what), generator(seed, fit.record.seed)
    fit.coordinate_root("sandwich")  # raises, with the reason, where there is nothing to compare
    root = fitted.solution.root[0]
    with showing_progress("Simulating"):
        simulated = [
            _indicators(batch.problem, batch.solution.u, root)
            for batch in replicas(fitted, replicates, rng, what)
        ]
    every = np.vstack([_indicators(fitted.problem, fitted.solution.u, root), *simulated])
    distances, width = _distances(every[np.isfinite(every).all(-1)])
    if not width:
        raise InferenceError(f"{what} has nothing to test: in this model the two always agree.")
    pvalue = simulated_p_value(distances[:1], distances[1:, None], replicates, what)[0]
    against = f"{len(distances) - 1:,} data sets simulated from the fit"
    note = "The model is in doubt: prefer the sandwich standard errors." if pvalue < 0.05 else ""
    return HypothesisTest(
        "Information-matrix test", float(distances[0]), width, float(pvalue), against, note
    )
