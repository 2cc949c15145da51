"""Solves a differential equation and its sensitivities, in compiled code.

The method is Radau IIA collocation with six stages, which has order 11 and is L-stable, so it
serves stiff systems and others alike (Hairer and Wanner, Solving Ordinary Differential Equations
II, 1996, section IV.8). The stages are the lanes of the tape.

The state has blocks of n elements: the solution, and then its derivatives. The solution alone
chooses the steps, so the other blocks are the derivatives of what was actually computed.
"""

import numpy as np
from numpy.polynomial import Legendre, legendre

from ppmle.algebra.loops.compiling import compiled, inner
from ppmle.algebra.loops.interpreter import execute
from ppmle.core.likelihood import EPS, Array

STAGES = 6
_PAIRS = STAGES // 2  # of complex conjugate eigenvalues

MOST_STEPS = 2000  # tried between two of the times: four times LSODA's limit, and of higher order
_SHORTEST_STEP = 1e-14  # of the time's size: a step this short is taken, as across a jump
_NEGLIGIBLE = 1e-12  # of the largest value so far: an element below it is held to no more digits
_ROUNDINGS = 100  # an error within this many roundings of the slope cannot be told from none
_MOST_ITERATIONS = 12
# Newton's corrections, as shares of the error allowed: small enough, and as small as can be.
_CONVERGED = 1e-4
_STALLED = 0.1
# Derivatives converge an iteration or two later for each order, to this share of their size.
_DERIVATIVES_CONVERGED = 1e-10
_FURTHER_ITERATIONS = 6
# Factors on the step.
_SAFETY = 0.85
_MOST_GROWTH = 4.0
_MOST_SHRINKAGE = 0.1
_AFTER_DIVERGENCE = 0.3


def _coefficients() -> tuple[Array, Array, Array]:
    """Return the nodes, and the matrices from the stages' increments to slopes at 0 and at them."""
    roots = legendre.legroots(np.r_[np.zeros(STAGES - 1), -1.0, 1.0])
    nodes = np.r_[(np.sort(roots.real)[:-1] + 1) / 2, 1.0]
    points = np.r_[0.0, nodes]
    slopes = []
    for j in range(1, STAGES + 1):
        basis = Legendre.fromroots(np.delete(points, j), domain=[0, 1])
        slopes.append(basis.deriv()(points) / basis(points[j]))
    matrix = np.array(slopes).T
    return nodes, matrix[0].copy(), matrix[1:].copy()


_NODES, _SLOPE_AT_START, _SLOPES = _coefficients()
_values, _vectors = np.linalg.eig(_SLOPES)
_EIGENVALUES = _values[_values.imag > 0]
_TO_EIGENBASIS = np.ascontiguousarray(np.linalg.inv(_vectors)[_values.imag > 0])
_FROM_EIGENBASIS = np.ascontiguousarray(2 * _vectors[:, _values.imag > 0])


@inner
def _invert(jacobian: Array, step: float, inverses: Array) -> None:
    """Put (λ / step - J)⁻¹ for each eigenvalue λ in the right half of ``inverses`` (3, n, 2 n)."""
    n = len(jacobian)
    for m in range(_PAIRS):
        for i in range(n):
            for j in range(n):
                inverses[m, i, j] = -jacobian[i, j]
                inverses[m, i, n + j] = 0.0
            inverses[m, i, i] += _EIGENVALUES[m] * (1 / step)
            inverses[m, i, n + i] = 1.0
        for i in range(n):
            best = i
            for row in range(i + 1, n):
                if abs(inverses[m, row, i]) > abs(inverses[m, best, i]):
                    best = row
            pivot = inverses[m, best, i]
            reciprocal = pivot.conjugate() * (1 / (pivot.real**2 + pivot.imag**2))
            for j in range(i, 2 * n):
                scaled = inverses[m, best, j] * reciprocal
                inverses[m, best, j] = inverses[m, i, j]
                inverses[m, i, j] = scaled
            for row in range(n):
                factor = inverses[m, row, i]
                if row != i and factor != 0:
                    for j in range(i, 2 * n):
                        inverses[m, row, j] -= factor * inverses[m, i, j]


@inner
def _correct(
    slopes: Array, first: int, step: float, inverses: Array, z: Array, work: Array, moved: Array
) -> None:
    """Take a Newton step in one block of the increments ``z``, and say how far each ``moved``."""
    n = inverses.shape[1]
    for i in range(n):
        for m in range(_PAIRS):
            work[m, i] = 0.0
        for k in range(STAGES):
            of_polynomial = 0.0
            for j in range(STAGES):
                of_polynomial += _SLOPES[k, j] * z[first + i, j]
            residual = slopes[first + i, k] - of_polynomial / step
            for m in range(_PAIRS):
                weight = _TO_EIGENBASIS[m, k]
                work[m, i] += complex(weight.real * residual, weight.imag * residual)
    for i in range(n):
        for m in range(_PAIRS):
            solved = 0j
            for j in range(n):
                solved += inverses[m, i, n + j] * work[m, j]
            work[m, n] = solved
        moved[i] = 0.0
        for k in range(STAGES):
            change = 0.0
            for m in range(_PAIRS):
                change += (_FROM_EIGENBASIS[k, m] * work[m, n]).real
            z[first + i, k] += change
            moved[i] += abs(change) / STAGES


@inner
def _extrapolate(previous: Array, ratio: float, z: Array) -> None:
    """Guess the increments from the last step's polynomial. ``ratio`` is this step over that."""
    for k in range(STAGES):
        at = 1 + ratio * _NODES[k]
        for i in range(len(z)):
            z[i, k] = -previous[i, STAGES - 1] if ratio else 0.0
        for j in range(STAGES if ratio else 0):
            weight = at / _NODES[j]
            for other in range(STAGES):
                if other != j:
                    weight *= (at - _NODES[other]) / (_NODES[j] - _NODES[other])
            for i in range(len(z)):
                z[i, k] += weight * previous[i, j]


@compiled(
    "(u4[:, ::1], u4[::1], f8[:, ::1], f8[::1], f8, f8[:, ::1], f8[:, ::1], f8[:, :, ::1], "
    "f8[:, ::1], f8[:, ::1], f8[:, :, ::1], c16[:, :, ::1], c16[:, ::1])"
)
def solve(
    code: Array,
    outputs: Array,
    registers: Array,
    times: Array,
    tolerance: float,
    initial: Array,
    parameters: Array,
    result: Array,
    jacobian: Array,
    vectors: Array,
    stages: Array,
    inverses: Array,
    work: Array,
) -> None:
    """Fill in ``result`` (members, times - 1, size), as far as each member can be solved.

    Parameters
    ----------
    code, outputs, registers
        Those of the tape, with a lane for each stage and one for the start of the step. Its inputs
        are the time, the state and the parameters. Its outputs are the slopes, and then the
        Jacobian of the first block by rows.
    times
        The initial time, and then those at which the state is wanted, in the order of solving.
    tolerance
        For the estimate of one step's relative error. It has order 6, so the error is far less.
    initial, parameters
        For each member.
    jacobian, vectors, stages, inverses, work
        Room to work in, of shapes (n, n), (3, size), (3, size, 7), (3, n, 2 n) and (3, n + 1).
    """
    n = len(jacobian)
    size = initial.shape[1]
    y = vectors[0]
    allowed = vectors[1]
    moved = vectors[2]
    z = stages[0]
    previous = stages[1]
    slopes = stages[2]
    for member in range(len(initial)):
        for i in range(size):
            y[i] = initial[member, i]
        for j in range(parameters.shape[1]):
            for k in range(STAGES + 1):
                registers[1 + size + j, k] = parameters[member, j]
        t = times[0]
        wanted = abs(times[-1] - times[0])
        last_step = 0.0  # zero if there is no polynomial to go on from
        largest = 0.0
        goal = 1
        tried = 0
        while goal < len(times) and tried < MOST_STEPS:
            remaining = times[goal] - t
            if remaining == 0:
                for i in range(size):
                    result[member, goal - 1, i] = y[i]
                goal += 1
                tried = 0
                continue
            tried += 1
            shortest = _SHORTEST_STEP * max(abs(t), abs(times[goal]))
            wanted = max(wanted, shortest)
            pieces = np.ceil(abs(remaining) / wanted)
            step = remaining / pieces
            is_near = last_step != 0 and 0 < step / last_step <= _MOST_GROWTH
            _extrapolate(previous, step / last_step if is_near else 0.0, z)

            # The simplified Newton iteration, with the Jacobian at the start of the step.
            converged = False
            settled = True
            further = 0
            before = np.inf
            for iteration in range(_MOST_ITERATIONS + _FURTHER_ITERATIONS):
                for k in range(STAGES):
                    registers[0, k] = t + step * _NODES[k]
                registers[0, STAGES] = t
                for i in range(size):
                    for k in range(STAGES + 1):
                        registers[1 + i, k] = y[i] + z[i, k]  # the last increment stays zero
                execute(code, registers, STAGES + 1)
                for i in range(size):
                    for k in range(STAGES + 1):
                        slopes[i, k] = registers[outputs[i], k]
                if iteration == 0:
                    for i in range(n):
                        for j in range(n):
                            entry = registers[outputs[size + i * n + j], STAGES]
                            jacobian[i, j] = entry if abs(entry) < np.inf else 0.0
                    _invert(jacobian, step, inverses)

                _correct(slopes, 0, step, inverses, z, work, moved)
                top = largest
                for i in range(n):
                    allowed[i] = max(abs(y[i]), abs(y[i] + z[i, STAGES - 1]), abs(z[i, _PAIRS]))
                    top = max(top, allowed[i])
                for j in range(n):
                    work[0, j] = 0.0
                    for i in range(n):
                        work[0, j] += abs(jacobian[j, i] * y[i])
                correction = 0.0
                for i in range(n):
                    rounding = 0.0
                    for j in range(n):
                        entry = abs(inverses[0, i, n + j].real) + abs(inverses[0, i, n + j].imag)
                        rounding += entry * work[0, j].real
                    allowed[i] = tolerance * (allowed[i] + _NEGLIGIBLE * top)
                    allowed[i] += _ROUNDINGS * EPS * rounding
                    if moved[i] != 0:
                        correction += moved[i] / allowed[i] / n

                settled = True
                for first in range(n, size, n):
                    _correct(slopes, first, step, inverses, z, work, moved)
                    change = 0.0
                    extent = 0.0
                    for i in range(n):
                        change += moved[i]
                        extent += abs(y[first + i]) + abs(z[first + i, STAGES - 1])
                    settled &= not change > _DERIVATIVES_CONVERGED * extent

                if converged:
                    further += 1
                elif correction < _CONVERGED or before <= correction < _STALLED:
                    converged = True
                elif iteration >= _MOST_ITERATIONS or not (correction < before or iteration < 2):
                    break
                before = correction
                if converged and (settled or further == _FURTHER_ITERATIONS):
                    break

            is_shortest = abs(step) <= shortest
            if not converged and not (is_shortest and before < np.inf):
                if is_shortest:
                    break
                wanted = abs(step) * _AFTER_DIVERGENCE
                last_step = 0.0
                continue

            # The error is judged by the polynomial's defect at the start, damped where it is stiff.
            for j in range(n):
                moved[j] = slopes[j, STAGES]
                for k in range(STAGES):
                    moved[j] -= _SLOPE_AT_START[k] * z[j, k] / step
            error = 0.0
            for i in range(n):
                estimate = 0j
                for j in range(n):
                    estimate += inverses[0, i, n + j] * moved[j]
                if estimate != 0:
                    error = max(error, abs(estimate) / allowed[i])
            factor = max(_SAFETY / error ** (1 / (STAGES + 1)), _MOST_SHRINKAGE)
            if error > 1 and not is_shortest:
                wanted = abs(step) * factor
                continue

            wanted = min(abs(step) * factor, _MOST_GROWTH * wanted)
            t = times[goal] if pieces == 1 else t + step
            last_step = 0.0 if is_shortest else step
            for i in range(size):
                y[i] += z[i, STAGES - 1]
                for k in range(STAGES):
                    previous[i, k] = z[i, k]
            for i in range(n):
                largest = max(largest, abs(y[i]))
