"""A folder that keeps each finished chunk, so that a run that was stopped can go on."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from ppmle.core.writing import write_whole
from ppmle.errors import InputError
from ppmle.replication.experiment import Columns, Experiment
from ppmle.replication.function_identity import Identity, is_same_function

_MANIFEST = "ppmle-study.json"
_FORMAT = 1  # covers the manifest's keys, the columns' names, the status codes and the seeding
_CHUNK_NAME = re.compile(r"chunk-(\d+)-(\d+)-(\d+)\.npz")
_SAME_FINGERPRINT = 1e-10  # relative: another processor may round differently


class Chunk(NamedTuple):
    """The replicates of one experiment, by its position, from ``start`` up to ``stop``."""

    experiment: int
    start: int
    stop: int


class Checkpoint:
    """The folder at ``path``, which must be new or else hold these same experiments.

    ``settings`` are whatever else decides the results, and must match exactly. The pilots'
    fingerprints must match to rounding error: they tell two likelihoods apart however each was
    written. The user's own estimators, ``functions``, must be the same by ``is_same_function``.
    """

    def __init__(
        self,
        path: Any,
        experiments: Sequence[Experiment],
        settings: Mapping[str, Any],
        functions: Mapping[str, Identity] | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"checkpoint must be the path of a folder, not {path!r}.")
        self.folder = Path(path).expanduser()
        exact = {
            "format": _FORMAT,
            **settings,
            "parameters": [each.estimands.layout.labels for each in experiments],
            "truth": [np.char.mod("%.9g", each.true_values).tolist() for each in experiments],
            "starts": [each.pilot.multistart.starts for each in experiments],
        }
        fingerprint = np.concatenate([each.pilot.fingerprint for each in experiments])
        given = any(each.pilot.starts_were_given for each in experiments)
        inexact = {"given": given, "probe": fingerprint.tolist(), "functions": functions or {}}
        try:
            stored = self._manifest(exact | inexact)
            stored_fingerprint = np.array(stored.get("probe", ()), float)
            changed = [
                f"function {name!r}"
                for name, identity in dict(stored.get("functions", {})).items()
                if functions
                and name in functions
                and not is_same_function(identity, functions[name])
            ]
        except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise InputError(
                f"{self.folder} cannot serve as a checkpoint folder: {error}"
            ) from None

        # How many starts a pilot asks for may change between releases. Only the user's choice
        # counts.
        if not given and not stored.get("given"):
            del exact["starts"]
        different = [key for key, value in exact.items() if stored.get(key) != value]
        if "estimators" in different:  # which changes all that is listed for each experiment
            different = ["estimators"]
        different += changed
        same_models = stored_fingerprint.shape == fingerprint.shape and np.allclose(
            stored_fingerprint, fingerprint, _SAME_FINGERPRINT, 0, equal_nan=True
        )
        if different or not same_models:
            raise InputError(
                f"The checkpoint {self.folder} is from another study, which differs in its "
                f"{', '.join(different) or 'model or data'}. Name another folder, or delete it."
            )

    def _manifest(self, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """Return the folder's manifest, after writing ``wanted`` there if the folder is new."""
        manifest = self.folder / _MANIFEST
        self.folder.mkdir(parents=True, exist_ok=True)
        if not manifest.exists():
            if any(_CHUNK_NAME.fullmatch(file.name) for file in self.folder.iterdir()):
                raise ValueError(f"it has chunks but no {_MANIFEST}")
            write_whole(manifest, json.dumps(wanted).encode())
        return dict(json.loads(manifest.read_text("utf-8")))

    def save(self, chunk: Chunk, columns: Columns) -> None:
        """Keep a finished chunk."""
        content = BytesIO()
        np.savez(content, **columns)  # type: ignore[arg-type]
        name = f"chunk-{chunk.experiment}-{chunk.start}-{chunk.stop}.npz"
        write_whole(self.folder / name, content.getvalue())

    def chunks(self) -> Iterator[tuple[Chunk, Columns]]:
        """Yield what ``save`` was given. A damaged file is passed over, and its work done again."""
        for file in sorted(self.folder.iterdir()):
            name = _CHUNK_NAME.fullmatch(file.name)
            if name is None:
                continue
            try:
                with file.open("rb") as content, np.load(content) as stored:
                    columns = dict(stored)
            except (BadZipFile, EOFError, ValueError):
                continue
            yield Chunk(*map(int, name.groups())), columns


def open_checkpoint(
    path: Any, experiments: Sequence[Experiment], settings: Mapping[str, Any]
) -> Checkpoint | None:
    """Return the checkpoint at ``path``, or None if the user asked for none."""
    return None if path is None else Checkpoint(path, experiments, settings)
