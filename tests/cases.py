"""The reference data sets, with their known answers."""

import json
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parent / "data" / "cases"


def data(name):
    # Python's float() rounds correctly, which an estimate on the edge of the support needs.
    table = pd.read_csv(FOLDER / name / "data.csv", dtype=str)
    return table.map(lambda text: int(text) if text.lstrip("-").isdigit() else float(text))


def expected(name):
    return json.loads((FOLDER / name / "expected.json").read_text())
