"""Runs the README's example in the working folder, then saves its results and loads them again."""

import re
from pathlib import Path

import ppmle

readme = (Path(__file__).parent.parent / "README.md").read_text("utf-8")
(code,) = re.findall(r"^```python\n(.*?)^```", readme, re.M | re.S)
names: dict = {}
exec(code, names)
assert names["fit"].status == "ok"
assert names["fit"].reference.agrees
for name in ("fit", "study"):
    names[name].save(f"{name}.nc")
    loaded = ppmle.load(f"{name}.nc")
    assert loaded.summary().equals(names[name].summary())
