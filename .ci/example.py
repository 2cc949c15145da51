"""Runs the README's example and a study in the working folder, then saves both and loads them."""

import re
import shutil
from pathlib import Path

import pytensor
from pytensor.compile.mode import Mode

import ppmle

ROOT = Path(__file__).parent.parent

shutil.copytree(ROOT / "tests/data/cases", "tests/data/cases", dirs_exist_ok=True)
names: dict = {}
with pytensor.config.change_flags(mode=Mode("py", None)):  # or pm.find_MAP would compile
    for code in re.findall(
        r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.M | re.S
    ):
        exec(code, names)
fit = names["fit"]
assert fit.status == "ok"
assert fit.reference.agrees
assert names["search"].success
assert abs(names["point"]["period"] - fit.estimates["period"]) > 1

model = ppmle.models.gamma([150, 600, 1300, 2400, 3100, 4600, 5400, 8400])
study = ppmle.simulate(model, ppmle.fit(model), n=[8, 50], replicates=200)
study.plot().savefig("study.png")
for name, result in {"fit": fit, "study": study}.items():
    result.save(f"{name}.nc")
    assert ppmle.load(f"{name}.nc").summary().equals(result.summary())
