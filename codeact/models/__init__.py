"""Calls chat models: providers, streaming, retries and usage."""
