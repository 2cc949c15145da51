"""The decomposition of matrices that only a search far from any maximum meets."""

import numpy as np
from numpy.testing import assert_allclose

from ppmle.numerics.spectrum import decompose


def test_elements_so_unequal_that_lapack_may_give_up():
    matrix = np.zeros((5, 5))
    matrix[0, 2:] = matrix[2:, 0] = [1e93, 1e149, 1e93]
    matrix[3, 3] = 1
    values = decompose(matrix[None], np.ones((1, 5), bool)).values[0]
    # The first row and column give plus and minus their length.
    assert_allclose(values[[0, -1]], [-1e149, 1e149], 1e-12)
