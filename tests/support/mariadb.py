"""A throwaway MariaDB from the machine's binaries, on a socket in a temporary folder."""

import getpass
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager

import pymysql


def find_server():
    return shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def running_mariadb(program):
    """Yields the socket's path. The server's zone is UTC, and it has no time zone tables."""
    with tempfile.TemporaryDirectory(prefix="partita-maria-") as folder:
        socket = f"{folder}/socket"
        options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        options += ["--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0"]
        install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True)
        options += [f"--socket={socket}", "--skip-networking", f"--log-error={folder}/log"]
        with subprocess.Popen([program, *options], env=os.environ | {"TZ": "UTC"}) as server:
            try:
                while not _answers(socket):
                    assert server.poll() is None, "MariaDB did not start"
                    time.sleep(0.05)
                yield socket
            finally:
                server.kill()


def _answers(socket):
    try:
        pymysql.connect(unix_socket=socket, user="root").close()
    except pymysql.OperationalError:
        return False
    return True
