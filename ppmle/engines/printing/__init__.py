"""What the printers of the four languages share.

``Printer`` is the base of them all. ``ArrayPrinter`` extends it for the languages that work on
whole arrays, R and Python, and ``PythonPrinter`` extends that for scipy and NumPyro.
"""
