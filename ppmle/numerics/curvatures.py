"""Second derivatives of quantities, from differences of their exact slopes."""

import numpy as np

from ppmle.core.likelihood import Array, Quantities, own_data

_STEP = 1e-4  # in standard errors: a central difference then has about eight digits


def second_derivatives(quantities: Quantities, u: Array, root: Array) -> Array:
    """Return them (B, m, k, k) along the columns of ``root`` (B, p, k), each a standard error."""
    data_index = own_data(len(u))
    columns = []
    for step in _STEP * np.moveaxis(root, -1, 0):
        ahead = quantities.slopes(u + step, data_index, root)
        behind = quantities.slopes(u - step, data_index, root)
        columns.append((ahead - behind) / (2 * _STEP))
    return np.stack(columns, -1)
