"""A disk that really fills: a small tmpfs, or where mounting is not permitted, a limit on the size of files."""

import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress


class Tmpfs:
    def __init__(self, folder):
        self.folder, self._ballast = folder, folder / "ballast"

    def fill(self, process):
        with suppress(OSError), self._ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
        assert shutil.disk_usage(self.folder).free == 0

    def free(self):
        self._ballast.unlink()


class SizeLimit:
    """Fails the process's writes to every folder, not just to this one."""

    def __init__(self, folder):
        self.folder = folder

    def fill(self, process):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))

    def free(self):
        pass


@contextmanager
def small_disk(folder):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield SizeLimit(folder)
        return
    try:
        yield Tmpfs(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
