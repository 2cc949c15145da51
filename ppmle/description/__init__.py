"""The neutral description of a model: what it says, in terms that belong to no framework.

``records`` and ``expressions`` need NumPy alone. ``describing`` builds them from a ``Spec``.
"""
