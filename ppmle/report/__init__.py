"""Text, HTML, plots and ArviZ containers, from plain data."""
