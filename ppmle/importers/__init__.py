"""Stan and NumPyro programs as ``pm.Model``s. Each importer writes a ``Draft`` for one builder."""
