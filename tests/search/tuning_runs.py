"""Starts a tuner in the background, and watches it."""

import os
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest


def query(folder, sql):
    with closing(sqlite3.connect(f"file:{folder / 'tuning.db'}?mode=rw", uri=True, timeout=60)) as db:
        return db.execute(sql).fetchall()


def record_count(folder):
    try:
        return query(folder, "SELECT count(*) FROM records")[0][0]
    except sqlite3.OperationalError:
        return 0  # The tuner has not made the log yet.


def start(tune, *arguments, **options):
    """Starts a long run in a session of its own, as a shell would, with its own temporary folder."""
    (tune.folder / "temporary").mkdir(exist_ok=True)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    environment = {**options.pop("env", os.environ), "TMPDIR": str(tune.folder / "temporary"), "TERM": "xterm"}
    command = [tune.program, *map(str, arguments)]
    return subprocess.Popen(command, cwd=tune.folder, env=environment, start_new_session=True, **options)


def wait_until(condition):
    for _ in range(12000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it did not happen")


def workers_of(tuner):
    """The living processes of the tuner's session, other than itself."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, session = stat.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        if int(session) == tuner.pid != int(stat.parent.name) and state != "Z":
            found.append(int(stat.parent.name))
    return found
