"""The distribution of each row of an observed variable, for predictions and expected information.

``distribution`` derives it from PyMC's log-density, with the help of ``breakpoints`` and
``scores``. ``moments`` integrates over it, and ``closed_forms`` and ``expected_loglik`` spare that
for common families.

``row_model`` is the way in. It reads ``new_data``, through one of the ``designs`` if they are a
table. ``latent_rows`` does the same for a hierarchical model, whose variables are in an
``effect_scope``.
"""
