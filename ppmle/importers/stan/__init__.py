"""Stan programs as drafts of models.

The program is run on its data, with a placeholder for each parameter. That gives the addends of
``target``, which are then sorted by what stands left of the bar: data, or a parameter.
"""
