"""The file format of saved results. It knows only records."""
