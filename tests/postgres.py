"""A real PostgreSQL server for the tests, in a temporary folder and on a socket there alone."""

import io
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

TYPES = {"b": "boolean", "i": "bigint", "f": "double precision", "O": "text"}


def installation():
    """The folder of the server's programs: on the path (conda-forge), or else Debian's newest."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda x: float(x.parent.name))
    folders = [*map(Path, os.get_exec_path()), *reversed(debian)]
    programs = "initdb", "pg_ctl", "postgres", "psql"
    return next((x for x in folders if all(shutil.which(p, path=x) for p in programs)), None)


def quoted(name):
    return '"' + str(name).replace('"', '""') + '"'


class Server:
    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder

    def call(self, program, *arguments, script=None, **options):
        # The caller's own PGHOST, PGOPTIONS and the like must not reach this server's programs.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PG")}
        done = subprocess.run(
            [self.programs / program, *arguments],
            input=script,
            env=environment | {"PGCLIENTENCODING": "UTF8"},
            cwd=self.folder,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
            **options,
        )
        assert done.returncode == 0, done.stderr[:2000]
        return done.stdout

    def run(self, script):
        """What the script prints, as CSV. Its tables are gone afterwards."""
        place = "--host", self.folder, "--username", "postgres"
        manner = "--no-psqlrc", "--quiet", "--csv", "--set", "ON_ERROR_STOP=1"
        return self.call("psql", *place, *manner, script=f"BEGIN;\n{script};\nROLLBACK;")

    def query(self, query, table, frame, types=None):
        """Run a query on a frame. Its columns get the SQL `types`, or else their own."""
        types = {name: TYPES[frame[name].dtype.kind] for name in frame} | (types or {})
        columns = ", ".join(f"{quoted(name)} {types[name]}" for name in frame)
        rows = frame.to_csv(index=False, header=False, na_rep="(null)")  # empty text stays text
        text = self.run(
            f"CREATE TABLE {quoted(table)} ({columns});\n"
            f"COPY {quoted(table)} FROM STDIN (FORMAT csv, NULL '(null)');\n{rows}\\.\n"
            f"ANALYZE {quoted(table)};\n{query}"
        )
        return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])


@contextmanager
def running(programs):
    # The server refuses to run as root. pytest's own folders are closed to other users.
    owner = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner["user"])
        server, data = Server(programs, folder), ("--pgdata", f"{folder}/data")
        settings = "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"
        server.call("initdb", *data, *settings, "--no-sync", **owner)
        options = f"-k '{folder}' -c listen_addresses='' -c fsync=off -c statement_timeout=120s"
        server.call("pg_ctl", "start", *data, "--log=log", "-o", options, **owner)
        try:
            yield server
        finally:
            server.call("pg_ctl", "stop", *data, "--mode=immediate", **owner)
