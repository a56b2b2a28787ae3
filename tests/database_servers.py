"""Starts PostgreSQL and MariaDB, each in a container of the test-tools image."""

import secrets
from contextlib import contextmanager
from typing import NamedTuple

import psycopg
import pymysql

from tests.containers import serving

PASSWORD = "s3cr@t/密码"
ENCODED = "s3cr%40t%2F%E5%AF%86%E7%A0%81"
ADMIN = {"host": "127.0.0.1", "user": "admin", "password": secrets.token_hex(), "autocommit": True}

POSTGRESQL = f"""
echo {ADMIN["password"]} >password
initdb data --no-sync --username=admin --pwfile=password --encoding=UTF8 --no-locale
echo 'host all all all scram-sha-256' >data/pg_hba.conf
exec postgres -F -D data -k /tmp -h 0.0.0.0
"""
MARIADB = f"""
echo "GRANT ALL ON *.* TO admin IDENTIFIED BY '{ADMIN["password"]}' WITH GRANT OPTION;" >admin.sql
options='--no-defaults --datadir=/tmp/data --innodb-log-file-size=8M --skip-name-resolve'
mariadb-install-db $options --skip-test-db
exec mariadbd $options --socket=/tmp/socket --init-file=/tmp/admin.sql
"""


class Server(NamedTuple):
    """The database erp, with the accounts `reader` and `writer`. `run` is the administrator's."""

    kind: str
    port: int
    run: object

    def url(self, account="reader", password=ENCODED):
        return f"{self.kind}://{account}:{password}@127.0.0.1:{self.port}/erp"


def runner(connection):
    def run(*statements):
        with connection.cursor() as cursor:
            for sql in statements:
                cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else None

    return run


@contextmanager
def postgresql():
    def connect(port, name="postgres"):
        return psycopg.connect(port=port, dbname=name, **ADMIN)

    with serving(POSTGRESQL, 5432, connect, psycopg.OperationalError) as (port, first), first:
        first.execute("CREATE DATABASE erp")
        with connect(port, "erp") as connection:
            (run := runner(connection))(
                *(f"CREATE USER {name} PASSWORD '{PASSWORD}'" for name in ("reader", "writer")),
                "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
                "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader",
                "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO writer",
            )
            yield Server("postgresql", port, run)


@contextmanager
def mariadb():
    def connect(port):
        return pymysql.connect(port=port, **ADMIN)

    with serving(MARIADB, 3306, connect, pymysql.OperationalError) as (port, connection), connection:
        (run := runner(connection))(
            "CREATE DATABASE erp CHARACTER SET utf8mb4",
            "USE erp",
            f"GRANT SELECT ON erp.* TO reader IDENTIFIED BY '{PASSWORD}'",
            f"GRANT ALL ON erp.* TO writer IDENTIFIED BY '{PASSWORD}'",
        )
        yield Server("mysql", port, run)
