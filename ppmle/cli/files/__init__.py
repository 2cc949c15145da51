"""Tables read from files as people save them.

``reading.read_table`` takes three steps. ``grid`` splits the file into cells of text, ``layout``
finds the headings and the rows of data among them, and ``conversion`` turns each column into
numbers or labels. The result is a ``table.DataTable``.

Where a file can be read in two ways, each step raises an error that names the line and the option
that settles it. docs/files.md lists the cases.
"""
