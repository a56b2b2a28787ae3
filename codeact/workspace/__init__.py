"""A sandbox at a stored state, the user's input files, and the user's folder."""

from codeact.errors import refuse_windows

refuse_windows()
