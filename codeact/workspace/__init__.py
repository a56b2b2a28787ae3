"""Keeps a session's sandbox, its stored state, the user's input files and the user's folder in sync."""

from codeact.errors import refuse_windows

refuse_windows()
