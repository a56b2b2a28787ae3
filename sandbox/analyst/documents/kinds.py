"""Tells documents from other files."""

import os
from contextlib import suppress

#: With more pictures than this among the inputs, they are taken for photographs and are not read unasked.
MAX_PICTURES = 20
_SUFFIXES = {
    ".pdf": "pdf",
    ".docx": "word",
    ".docm": "word",
    ".dotx": "word",
    ".pptx": "slides",
    ".pptm": "slides",
}
_SUFFIXES |= dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"), "picture")


def document_kind(path: str) -> str:
    """ "pdf", "word", "slides" or "picture". Empty for any other file."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                if file.read(5) == b"%PDF-":
                    return "pdf"
    return _SUFFIXES.get(os.path.splitext(path)[1].lower(), "")
