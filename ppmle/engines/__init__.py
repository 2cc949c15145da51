"""The neutral description, printed in scipy, NumPyro, Stan or R and run there.

A description becomes a program in four steps:

1. ``densities`` spells out censoring, truncation, mixtures and the like in terms of the named
   distributions in ``families``.
2. ``coordinates`` chooses what the framework's optimiser moves for each parameter.
3. ``printing`` and the folder of each language turn the expressions into source code. The
   optimiser, which is the same for every model, is copied in from ``scripts``.
4. ``engine`` writes the program and its data, and has one of ``workers`` run them in another
   process.
"""
