"""What each operation of the algebra means: one ``Primitive`` record for each, as in JAX.

``primitive`` has the record and the registry, and imports no operation. The code that applies a
rule to a whole expression finds it there by the node's ``op``. So the modules that define the
records come last in the order of imports, and a rule may use any constructor, and any of that code.

To add an elementwise function, call ``smooth`` or one of its siblings in ``elementwise``;
``apply(name, ...)`` then builds it. To add another operation, ``define`` an ``ArrayPrimitive``,
beside a function that checks the shapes and calls ``make``. A new module must be imported by
``ppmle.algebra``. The tests of the primitives ask for one example of each.
"""
