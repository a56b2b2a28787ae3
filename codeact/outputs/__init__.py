"""Writes files for the user. Nothing here replaces a file unasked, and nothing replaces an input.

A file that the user names, such as a report, goes through `OutputFile`, which refuses a name that is taken. The
files that cells made go through `save_files`, which gives such a file another name.
"""
