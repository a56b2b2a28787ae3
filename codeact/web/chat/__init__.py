"""Serves OpenAI's chat API, so that a chat client can use codeact as if it were a model."""
