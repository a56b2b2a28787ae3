"""Edits xlsx workbooks in place. Only the XML that has to change is rewritten, so every other part survives."""
