"""Text, HTML, plots and ArviZ containers, from plain records.

Printing a result imports neither matplotlib nor ArviZ, which are slow to load. Only ``panels``, the
files that draw plots and ``comparison_html`` import matplotlib, and ``draws`` imports ArviZ when
one of its functions is called.
"""
