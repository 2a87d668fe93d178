"""A project that cannot be written to is exit 2, with the place."""

import os
import shutil
import subprocess

import pytest

from tests.support.projects import COMMAND
from tests.systems.no_code import project_of

# Root may write anywhere, unless it gives up that capability.
OBEYING_MODES = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []


@pytest.mark.slow
@pytest.mark.skipif(OBEYING_MODES and not shutil.which("setpriv"), reason="root needs setpriv to obey a folder's mode")
@pytest.mark.parametrize(
    ("arguments", "read_only"), [(["run"], "."), (["run"], ".oloproof"), (["init", "new"], ".")], ids=range(3)
)
def test_a_read_only_folder_is_named(tmp_path, arguments, read_only):
    project_of(tmp_path, {"command": {"run": ["true"]}}, {"a": 1})
    (tmp_path / read_only).mkdir(exist_ok=True)
    (tmp_path / read_only).chmod(0o555)
    result = subprocess.run([*OBEYING_MODES, *COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True)
    (tmp_path / read_only).chmod(0o755)
    assert (result.returncode, "cannot be written" in result.stderr) == (2, True), result.stderr
    assert "Errno" not in result.stderr and "Traceback" not in result.stderr
