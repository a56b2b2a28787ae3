"""Starts PostgreSQL and MariaDB, from Debian's packages or from the PATH, on ports and in folders of their own."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from typing import NamedTuple

import psycopg
import pymysql

PASSWORD = "s3cr@t/密码"
ENCODED = "s3cr%40t%2F%E5%AF%86%E7%A0%81"
# Neither runs as root.
USER = "nobody" if os.geteuid() == 0 else None


class Server(NamedTuple):
    """The database erp, with the accounts `reader` and `writer`. `run` is the administrator's."""

    kind: str
    port: int
    run: object

    def url(self, account="reader", password=ENCODED):
        return f"{self.kind}://{account}:{password}@127.0.0.1:{self.port}/erp"


def program(name):
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", *glob.glob("/usr/lib/postgresql/*/bin")])
    found = shutil.which(name, path=path)
    assert found, f"These tests need {name}: apt-get install postgresql mariadb-server"
    return found


@contextmanager
def serving(make, serve, connect):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        options = {"user": USER, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(make(folder), check=True, **options)
        with subprocess.Popen(serve(folder, port), **options) as process:
            try:
                yield port, when_ready(lambda: connect(folder, port), process)
            finally:
                process.terminate()


def when_ready(connect, process):
    while True:
        try:
            return connect()
        except (psycopg.OperationalError, pymysql.OperationalError):
            assert process.poll() is None, "the server ended"
            time.sleep(0.1)


def runner(connection):
    def run(*statements):
        with connection.cursor() as cursor:
            for sql in statements:
                cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else None

    return run


@contextmanager
def postgresql():
    def connect(folder, port, name="postgres"):
        return psycopg.connect(host=folder, port=port, user="admin", dbname=name, autocommit=True)

    with (
        serving(
            lambda folder: [
                program("initdb"),
                f"{folder}/d",
                "-NUadmin",
                "-EUTF8",
                "--no-locale",
                "--auth-host=scram-sha-256",
            ],
            lambda folder, port: [
                program("postgres"),
                "-FD",
                f"{folder}/d",
                "-k",
                folder,
                "-h127.0.0.1",
                f"-p{port}",
            ],
            connect,
        ) as (port, first),
        first,
    ):
        first.execute("CREATE DATABASE erp")
        with connect(first.info.host, port, "erp") as connection:
            (run := runner(connection))(
                *(f"CREATE USER {name} PASSWORD '{PASSWORD}'" for name in ("reader", "writer")),
                "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
                "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader",
                "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO writer",
            )
            yield Server("postgresql", port, run)


@contextmanager
def mariadb():
    def files(folder):
        return ["--no-defaults", f"--datadir={folder}/d", f"--tmpdir={folder}", "--innodb-log-file-size=8M"]

    with (
        serving(
            lambda folder: [
                program("mariadb-install-db"),
                *files(folder),
                "--skip-test-db",
                "--auth-root-authentication-method=normal",
            ],
            lambda folder, port: [
                program("mariadbd"),
                *files(folder),
                f"--socket={folder}/s",
                "--bind-address=127.0.0.1",
                f"--port={port}",
            ],
            lambda folder, port: pymysql.connect(unix_socket=f"{folder}/s", user="root", autocommit=True),
        ) as (port, connection),
        connection,
    ):
        (run := runner(connection))(
            "CREATE DATABASE erp CHARACTER SET utf8mb4",
            "USE erp",
            f"GRANT SELECT ON erp.* TO reader IDENTIFIED BY '{PASSWORD}'",
            f"GRANT ALL ON erp.* TO writer IDENTIFIED BY '{PASSWORD}'",
        )
        yield Server("mysql", port, run)
