"""Checks the names and URLs of databases, and keeps their passwords out of what is stored or shown."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from urllib.parse import unquote

from codeact.errors import UsageError, needs_extra
from codeact.messages import Message

_URL = re.compile(r"(?P<scheme>\w+)(?:\+\w+)?://(?P<rest>.*)", re.DOTALL)
_DRIVERS = dict.fromkeys(("postgresql", "postgres"), "postgresql+psycopg")
_DRIVERS |= dict.fromkeys(("mysql", "mariadb"), "mysql+pymysql")
_LIBRARIES = ("sqlalchemy", "psycopg", "pymysql", "pyarrow")
_EXAMPLE = "postgresql://user:password@host/name"


def check_databases(given: object) -> dict[str, str]:
    """Check the URLs, and add our driver to each. Errors never quote a URL, since it may contain a password."""
    if not isinstance(given, Mapping):
        raise UsageError(
            Message("`databases` maps names to URLs, as in {'erp': '{example}'}.", example=_EXAMPLE)
        )
    urls = {}
    for name, url in given.items():
        if not (isinstance(name, str) and re.fullmatch(r"[\w-]{1,40}", name)):
            raise UsageError(Message("A database's name must be a short word, such as erp."))
        found = _URL.fullmatch(url.strip()) if isinstance(url, str) else None
        if found and found["scheme"] in ("sqlite", "duckdb"):
            raise UsageError(
                Message(
                    "The database {name} is a file. Give it among the files, and it is opened in the sandbox.",
                    name=name,
                )
            )
        if not found or found["scheme"] not in _DRIVERS:
            raise UsageError(
                Message(
                    "The database {name} needs a PostgreSQL, MySQL or MariaDB URL, such as {example}.",
                    name=name,
                    example=_EXAMPLE,
                )
            )
        # The part of the password after an @ would be taken for the host name, sent to DNS and shown in the error.
        if found["rest"].partition("?")[0].count("@") > 1:
            raise UsageError(
                Message(
                    "The URL of the database {name} has more than one @. In a password, write @ as %40.",
                    name=name,
                )
            )
        urls[name] = f"{_DRIVERS[found['scheme']]}://{found['rest']}"
    with needs_extra("databases", Message("A database on a server")):
        # Only check that the libraries exist, because importing them takes half a second.
        if urls and (absent := next((name for name in _LIBRARIES if not find_spec(name)), None)):
            raise ModuleNotFoundError(name=absent)
    return urls


def storable(urls: Mapping[str, str]) -> dict[str, str | None]:
    """The URLs that are safe to store. A URL with a password or a query string is replaced by None."""
    return {name: None if re.search(r"://.*:.*@|\?", url, re.DOTALL) else url for name, url in urls.items()}


def without_password(text: str, url: str) -> str:
    """A message from a driver or a server, with the URL's password taken out."""
    for secret in re.findall(r"(?<=://)[^:/]*:(.+)@", url) + re.findall(r"(?i)passw\w*=([^&]+)", url):
        text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text
