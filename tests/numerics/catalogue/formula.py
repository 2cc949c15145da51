"""A ``Likelihood`` made from a formula for each row's log-density."""

from types import SimpleNamespace

import numpy as np

from ppmle.core.likelihood import EPS, Likelihood
from tests.numerics.catalogue.duals import Dual


class Formula(Likelihood):
    """The sum over rows of ``terms(data, *coordinates)``.

    Parameters
    ----------
    terms
        Takes the data as a namespace of columns (B, rows), and each coordinate as a column (B, 1).
    data
        The columns by name, each of shape (data sets, rows).
    bounds
        The lower and the upper bound of each coordinate.
    nonsmooth
        The positions of the coordinates in which the gradient may jump.
    slack
        Takes what ``terms`` does, and returns for each row a number that may not be negative.
    """

    def __init__(self, terms, data, bounds, nonsmooth=(), slack=None):
        self.terms = terms
        self.data = data
        self.slack = slack
        count, self.rows = next(iter(data.values())).shape
        lower, upper = np.array(bounds, float).T
        self.lower = np.tile(lower, (count, 1))
        self.upper = np.tile(upper, (count, 1))
        self.nonsmooth = np.isin(np.arange(len(bounds)), nonsmooth)
        self.cost = 10.0 * self.rows
        if slack is not None:
            self.barrier = Formula(lambda *arguments: np.log(slack(*arguments)), data, bounds)

    def _columns(self, data_index):
        return SimpleNamespace(**{name: x[data_index] for name, x in self.data.items()})

    @np.errstate(all="ignore")
    def _duals(self, u, data_index, basis=None):
        if basis is None:
            basis = np.eye(u.shape[1])[None]
        terms = self.terms(self._columns(data_index), *Dual.coordinates(u, basis))
        size = basis.shape[2]
        shape = (len(u), self.rows)
        return Dual(
            np.broadcast_to(terms.value, shape),
            np.broadcast_to(terms.gradient, (size, *shape)),
            np.broadcast_to(terms.hessian, (size, size, *shape)),
            np.broadcast_to(terms.variance, shape),
        )

    @np.errstate(all="ignore")
    def value(self, u, data_index):
        arguments = (self._columns(data_index), *u.T[:, :, None])
        terms = np.broadcast_to(self.terms(*arguments), (len(u), self.rows))
        total = terms.sum(-1)
        if self.slack is not None:
            total[~(self.slack(*arguments) >= 0).all(-1)] = -np.inf
        return np.where(np.isnan(total), -np.inf, total)

    def scores(self, u, data_index):
        return np.moveaxis(self._duals(u, data_index).gradient, 0, -1)

    def gradient(self, u, data_index):
        return self.derivatives(u, data_index)[0]

    @np.errstate(all="ignore")
    def derivatives(self, u, data_index):
        terms = self._duals(u, data_index)
        return terms.gradient.sum(-1).T, terms.hessian.sum(-1).T

    @np.errstate(all="ignore")
    def curvature(self, u, data_index, basis):
        """Differentiate along the basis itself, which keeps the digits that W'HW would lose."""
        return self._duals(u, data_index, basis).hessian.sum(-1).T

    @np.errstate(all="ignore")
    def noise(self, u, data_index):
        no_directions = np.zeros((1, u.shape[1], 0))
        terms = self._duals(u, data_index, no_directions)
        return np.sqrt(terms.variance.sum(-1)) + EPS * np.abs(terms.value).sum(-1)
