"""Graphs of every translated Op have PyTensor's values, and derivatives that match differences."""

import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytensor.graph.traversal import toposort

from ppmle.reader.compat import no_compiler
from ppmle.reader.pytensor_ops import core_op, op_names
from ppmle.reader.tracing import Tracer
from ppmle.reader.tracing.formulas import _SCALAR_OPS
from ppmle.reader.tracing.tracer import _TRANSLATIONS
from tests.reader.tracing.agreement import U, assert_derivatives, pytensor_values, values
from tests.reader.tracing.steps import STEPS

X = pt.tensor("x", shape=(6,))
OPERANDS = [X.reshape((2, 3)), X[np.array([[4, 0, 5], [2, 3, 1]])]]

# Ops that only PyTensor's rewrites make, that one line of it lacks, or that are tested elsewhere.
NOT_BUILT = {
    "AdvancedIncSubtensor1",
    "AdvancedSubtensor1",
    "BatchedDot",
    "DeepCopyOp",
    "DenseFromSparse",
    "DifferentialEquation",
    "Iv",
    "LogAddExp",
    "LogMass",
    "LogSumExp",
    "Repeat",
    "Shape_i",
    "SpecifyAssumptions",
    "StructuredDot",
    "TriGamma",
    "ViewOp",
    "XlogX",
    "XlogY0",
}


def as_operand(result):
    """Turn a tensor of any shape into one that any step can take."""
    flat = result.ravel()
    mixed = flat[np.arange(6) % flat.shape[0]] + flat.mean() + np.arange(6)
    return (0.5 + 0.4 * pt.sin(mixed / 2)).reshape((2, 3))


def assert_agrees(graph):
    node = Tracer({X: U})(graph)
    assert_allclose(values(node), pytensor_values(X, graph), 1e-9, 1e-12)
    assert_derivatives(node)


def test_every_translated_op_has_a_step():
    used = set()
    for step in toposort([build(*OPERANDS) for build in STEPS.values()]):
        for op in (step.op, core_op(step.op), getattr(step.op, "scalar_op", step.op)):
            used.update(op_names(op))
    assert {*_TRANSLATIONS, *_SCALAR_OPS} - used <= NOT_BUILT


@pytest.mark.parametrize("name", STEPS)
def test_one_step(name):
    with no_compiler():
        assert_agrees(STEPS[name](*OPERANDS))


@pytest.mark.slow
@settings(max_examples=300)
@given(st.data())
def test_several_steps(data):
    operands = list(OPERANDS)
    with no_compiler():
        for name in data.draw(st.lists(st.sampled_from(list(STEPS)), min_size=2, max_size=4)):
            other = operands[data.draw(st.integers(0, len(operands) - 2))]
            operands.append(as_operand(STEPS[name](operands[-1], other)))
        assert_agrees(operands[-1])
