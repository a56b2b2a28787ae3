"""Parses what a model wrote: replies, tool calls, plans and JSON."""
