"""The optimisers that are copied into each exported program, where they run without ppmle.

A Python script is a docstring, two paragraphs of imports, and then its code: the program's own
imports and functions go in after the imports. No name here may be one that a program defines:
``loglik``, ``parameters``, ``bounds``, ``model``, or that of a helper function.
"""
