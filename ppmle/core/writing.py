"""Writes a file so that a failure, such as a full disk, loses nothing."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from ppmle.errors import InputError


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace a file in one step, keeping its permissions, or raise ``InputError``."""
    target = Path(path).expanduser().resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".ppmle-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
