"""The reference data sets, with their known answers."""

import json
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parent / "data" / "cases"


def data(name):
    return pd.read_csv(FOLDER / name / "data.csv", float_precision="round_trip")


def expected(name):
    return json.loads((FOLDER / name / "expected.json").read_text())
