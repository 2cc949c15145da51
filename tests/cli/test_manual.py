"""The terminal sessions of the manual print what they show.

In a ``console`` block, ``$ cp`` copies test data, and ``$ cat`` makes the file that it shows.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from ppmle.cli import cli
from tests import manual

SESSION = re.compile(rf"^```console\n({manual.LINES})```", re.M)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.M)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["command-line.md", "files.md"])
def test_the_commands_print_what_is_shown(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (manual.ROOT / "docs" / name).read_text("utf-8")
    commands = COMMAND.findall("".join(SESSION.findall(page)))
    assert commands
    for line, shown in commands:
        program, *arguments = shlex.split(line)
        if program == "cp":
            shutil.copy(manual.ROOT / arguments[0], arguments[1])
        elif program == "cat":
            Path(arguments[0]).write_text(shown, "utf-8")
        else:
            assert program == "ppmle"
            printed = CliRunner().invoke(cli, arguments).output
            assert manual.is_same_output(shown, printed), f"{line} now prints\n{printed}"
