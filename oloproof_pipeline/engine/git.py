"""The commit that a project's folder is at."""

import subprocess
from pathlib import Path

_STATUS = ("git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no")


def git_state(root: Path) -> tuple[str | None, bool | None]:
    """The commit, and whether tracked files differ from it. Both are None without git, a repository or a commit."""
    try:
        status = subprocess.run(_STATUS, cwd=root, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None, None
    lines = status.stdout.splitlines()
    commit = lines[0].decode().removeprefix("# branch.oid ")
    if commit == "(initial)":
        return None, None
    return commit, any(not line.startswith(b"#") for line in lines)
