"""What git says of the pipeline's folder."""

import subprocess
from pathlib import Path


def describe_commit(folder: Path) -> str | None:
    """With `-dirty` added if tracked files have been edited since."""
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=30).stdout.strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None
