"""Writes files for the user. An existing file is replaced only on request, and an input never is.

A file that the user names, such as a report, goes through `OutputFile`, which refuses a name that is taken. The
files that cells made go through `save_files`, which picks another name if one is taken.
"""
