"""The Stan engine: its distributions, types and optimiser, through CmdStanPy."""
