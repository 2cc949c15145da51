"""Tables read from files as people save them: bytes to cells, cells to rows, text to numbers."""
