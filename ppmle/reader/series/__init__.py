"""Time series, whether PyMC's own or a ``CustomDist`` of a scan, as sequences of single steps.

``structure`` recognises one, ``conditioning`` gives each step's distribution given the past, and
``forecasting`` draws further steps. All three follow the graph that draws the series.
"""
