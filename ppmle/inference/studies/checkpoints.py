"""A folder that keeps each finished chunk of a study, so that a run that was stopped can go on."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ppmle.errors import InputError

Columns = dict[str, np.ndarray]

_MANIFEST, _FORMAT = "ppmle-study.json", 1
_CHUNK = re.compile(r"chunk-(\d+)-(\d+)-(\d+)\.npz")


class Checkpoint:
    """The folder at ``path``, which must be new or else hold this same study.

    ``settings`` must match exactly. ``probes`` are numbers computed from the models, which must
    match to rounding error: they tell two likelihoods apart however each was written.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        settings: Mapping[str, Any],
        probes: Sequence[np.ndarray],
    ) -> None:
        self.folder = Path(path).expanduser()
        manifest, probe = self.folder / _MANIFEST, np.concatenate(probes)
        text = json.dumps({"format": _FORMAT, **settings, "probe": probe.tolist()})
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            if not manifest.exists():
                if any(_CHUNK.fullmatch(file.name) for file in self.folder.iterdir()):
                    raise ValueError(f"it has chunks but no {_MANIFEST}")
                self._write(_MANIFEST, text.encode())
            stored, wanted = dict(json.loads(manifest.read_text("utf-8"))), json.loads(text)
            theirs = np.array(stored.get("probe", ()), float)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"{self.folder} cannot serve as a checkpoint folder: {error}"
            ) from None
        different = [key for key in wanted if key != "probe" and stored.get(key) != wanted[key]]
        same = theirs.shape == probe.shape and np.allclose(theirs, probe, 1e-10, 0, equal_nan=True)
        if different or not same:
            raise InputError(
                f"The checkpoint {self.folder} is from another study, which differs in its "
                f"{', '.join(different) or 'model or data'}. Name another folder, or delete it."
            )

    def _write(self, name: str, content: bytes) -> None:
        """Write a file that is either whole or absent, whenever the process is killed."""
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".part", delete=False) as file:
            file.write(content)
        os.replace(file.name, self.folder / name)

    def save(self, job: int, start: int, stop: int, columns: Columns) -> None:
        content = BytesIO()
        np.savez(content, **columns)  # type: ignore[arg-type]
        self._write(f"chunk-{job}-{start}-{stop}.npz", content.getvalue())

    def chunks(self) -> Iterator[tuple[int, int, int, Columns]]:
        """Yield what ``save`` was given. A damaged file is passed over, and its work done again."""
        for file in sorted(self.folder.iterdir()):
            if place := _CHUNK.fullmatch(file.name):
                try:
                    with file.open("rb") as content, np.load(content) as stored:
                        columns = dict(stored)
                except (BadZipFile, EOFError, ValueError):
                    continue
                job, start, stop = map(int, place.groups())
                yield job, start, stop, columns
