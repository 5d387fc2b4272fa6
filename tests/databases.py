"""The four databases in which the tests run exported SQL.

PostgreSQL and MariaDB are Debian's programs. Each is started on a free port of loopback, with its data in a temporary
folder that is removed with it.
"""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pandas as pd
import psycopg
import pymysql
import pytest
from sqlglot import exp

_HOST = "127.0.0.1"
_TYPES = {"boolean": "BOOLEAN", "integer": "BIGINT", "floating": "DOUBLE PRECISION", "datetime64": "TIMESTAMP"}


class Database:
    """A connection, and the `dialect` that it reads."""

    def __init__(self, dialect, connection):
        self.dialect = dialect
        self._cursor = connection if dialect == "duckdb" else connection.cursor()

    def execute(self, statement):
        self._cursor.execute(statement)

    def query(self, statement):
        self.execute(statement)
        return pd.DataFrame(list(self._cursor.fetchall()), columns=[column[0] for column in self._cursor.description])

    def load(self, X, table="input", types=None):
        """Replace a table. A column has the type that `types` gives it, or else one that suits its values."""
        X = X.astype(dict.fromkeys(X.select_dtypes("category"), object))
        types = {name: self._type_of(X[name]) for name in X} | (types or {})
        name, columns = self._quoted(table), ", ".join(f"{self._quoted(own)} {types[own]}" for own in X)
        self.execute(f"DROP TABLE IF EXISTS {name}")
        self.execute(f"CREATE TABLE {name} ({columns})")
        cells = X.astype(dict.fromkeys(X.select_dtypes("datetime"), str)).astype(object).where(X.notna(), None)
        if self.dialect == "duckdb":
            self._cursor.from_df(cells).create_view("loaded")
            self.execute(f"INSERT INTO {name} SELECT * FROM loaded")
        else:
            marks = ", ".join(["?" if self.dialect == "sqlite" else "%s"] * X.shape[1])
            self._cursor.executemany(f"INSERT INTO {name} VALUES ({marks})", cells.to_numpy().tolist())

    def _type_of(self, values):
        name = _TYPES.get(pd.api.types.infer_dtype(values), "TEXT")
        return {"TIMESTAMP": "DATETIME(6)"}.get(name, name) if self.dialect == "mysql" else name

    def _quoted(self, name):
        return exp.to_identifier(name, quoted=True).sql(self.dialect)


@contextmanager
def opened(dialect):
    with _OPENERS[dialect]() as connection:
        yield Database(dialect, connection)


def in_sqlite(query, X, table="input"):
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql(table, database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(query, X, table="input"):
    with duckdb.connect(":memory:", config={"threads": 2}) as database:
        database.register(table, X)
        return database.execute(query).df()


@contextmanager
def _postgres():
    initdb = _program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
    with _folder() as (folder, as_owner):
        setup = [initdb, "-D", folder, "-U", "tests", "--auth=trust", "--no-sync", "-E", "UTF8", "--locale=C.UTF-8"]
        subprocess.run(setup, check=True, stdout=subprocess.DEVNULL, **as_owner)
        port = _free_port()
        command = [initdb.with_name("postgres"), "-D", folder, "-h", _HOST, "-p", str(port), "-k", "", "-F"]

        def connect():
            return psycopg.connect(host=_HOST, port=port, user="tests", dbname="postgres", autocommit=True)

        with _server(command, as_owner, connect, signal.SIGINT) as connection:
            yield connection


@contextmanager
def _mariadb():
    mariadbd = _program("mariadbd", "/usr/sbin")
    with _folder() as (folder, as_owner):
        port = _free_port()
        command = [mariadbd, "--no-defaults", f"--datadir={folder}", f"--tmpdir={folder}", f"--socket={folder}/socket"]
        command += [f"--bind-address={_HOST}", f"--port={port}", "--skip-grant-tables"]

        def connect():
            return pymysql.connect(host=_HOST, port=port, user="tests", autocommit=True)

        with _server(command, as_owner, connect, signal.SIGTERM) as connection:
            # Its default collation ignores case, accents and spaces at the end.
            connection.cursor().execute("CREATE DATABASE tests CHARACTER SET utf8mb4")
            connection.select_db("tests")
            yield connection


def _program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if found is None:
        pytest.skip(f"{name} is absent; on Debian, install postgresql and mariadb-server-core")
    return Path(found)


@contextmanager
def _folder():
    """A temporary folder, and the options of `subprocess` that run a program as its owner. No server runs as root."""
    with tempfile.TemporaryDirectory(prefix="bnens-database-") as folder:
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        yield folder, {"user": user, "cwd": folder}


def _free_port():
    with socket.socket() as listener:
        listener.bind((_HOST, 0))
        return listener.getsockname()[1]


@contextmanager
def _server(command, as_owner, connect, stop_signal):
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log, **as_owner) as server:
        try:
            with closing(_once_started(server, log, connect)) as connection:
                yield connection
        finally:
            server.send_signal(stop_signal)


def _once_started(server, log, connect):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return connect()
        except (psycopg.OperationalError, pymysql.OperationalError):
            time.sleep(0.1)
    log.seek(0)
    raise RuntimeError(f"{server.args[0]} did not start:\n{log.read().decode(errors='replace')}")


_OPENERS = {
    "sqlite": lambda: closing(sqlite3.connect(":memory:")),
    "duckdb": lambda: duckdb.connect(":memory:", config={"threads": 2}),
    "postgres": _postgres,
    "mysql": _mariadb,
}
DIALECTS = tuple(_OPENERS)
