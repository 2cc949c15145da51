"""Child processes: their error messages, their time limit, and what they leave behind."""

import os
import select
import subprocess
import sys
import time

import pytest

from ppmle.engines.processes import EngineError, run

# The grandchild holds a pipe open for as long as it lives.
_SPAWN = """
import subprocess, sys, time
pipe = open("pipe", "w")
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], stdout=pipe)
pipe.write("started")
pipe.close()
time.sleep(int(sys.argv[1]))
"""


def test_a_crash_is_reported_by_its_last_line(tmp_path):
    with pytest.raises(EngineError, match=r"^ZeroDivisionError: division by zero$"):
        run([sys.executable, "-c", "1 / 0"], tmp_path, 60)


def test_a_death_by_signal_is_named(tmp_path):
    with pytest.raises(EngineError, match="signal 9"):
        run([sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"], tmp_path, 60)


def test_arguments_meet_no_shell(tmp_path):
    text = "$(touch made); `touch made` > made"
    run([sys.executable, "-c", "import sys; print(sys.argv[1])", text], tmp_path, 60)
    assert (tmp_path / "output.log").read_text().strip() == text
    assert not (tmp_path / "made").exists()


@pytest.mark.slow
@pytest.mark.parametrize("hangs", [True, False])
def test_nothing_is_left_running(tmp_path, hangs):
    os.mkfifo(tmp_path / "pipe")
    pipe = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    command = [sys.executable, "-c", _SPAWN, "60" if hangs else "0"]
    if hangs:
        with pytest.raises(EngineError, match="time limit of 2 s"):
            run(command, tmp_path, 2)
    else:
        run(command, tmp_path, 60)
    assert os.read(pipe, 100) == b"started"
    for _ in range(200):
        try:
            assert os.read(pipe, 1) == b""
            return
        except BlockingIOError:  # a writer is still alive
            time.sleep(0.05)
    pytest.fail("the grandchild outlived the run")


@pytest.mark.slow
def test_a_parent_that_is_killed_takes_its_workers_with_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    script = (
        "import pathlib, sys; from ppmle.engines.processes import run; "
        "run([sys.executable, '-c', sys.argv[1], '60'], pathlib.Path.cwd(), 60)"
    )
    with (
        subprocess.Popen([sys.executable, "-c", script, _SPAWN], cwd=tmp_path) as parent,
        open(tmp_path / "pipe", "rb", buffering=0) as pipe,
    ):
        assert pipe.read(100) == b"started"
        parent.kill()
        has_closed, _, _ = select.select([pipe], [], [], 30)
        assert has_closed, "the grandchild outlived the parent"
