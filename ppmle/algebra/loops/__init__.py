"""Loops and differential equations: expressions that are evaluated again and again.

- ``body`` is such an expression, closed over its inputs.
- ``recursion`` builds loops, and ``systems`` builds differential equations.
- ``tape`` writes a body as instructions on single numbers.
- ``interpreter`` and ``radau`` run tapes in compiled code. They import Numba, so they are imported
  only when there is a tape to run.
- ``running`` gives a loop its kernel.

The rules of the primitives ``loop``, ``map`` and ``ode`` are in ``ppmle.algebra.primitives``.
"""
