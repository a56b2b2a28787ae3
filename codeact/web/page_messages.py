"""Serves the translations of the page's own text. They need no token, since the sign-in form uses them too."""

import functools

from babel.messages.pofile import read_po
from fastapi import APIRouter

from codeact.language import CATALOGUE

PATH = "/messages/zh.json"
_PAGE_SOURCE = "codeact/web/static/"

router = APIRouter()


@router.get(PATH)
def read_translations() -> dict[str, str]:
    """The Chinese for each message id in the page's source."""
    return _translations()


@functools.cache
def _translations() -> dict[str, str]:
    with CATALOGUE.open("rb") as file:
        return {
            str(entry.id): str(entry.string)
            for entry in read_po(file)
            if entry.string and any(path.startswith(_PAGE_SOURCE) for path, _ in entry.locations)
        }
