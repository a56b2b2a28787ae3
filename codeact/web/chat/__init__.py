"""codeact as a model: OpenAI's chat API over sessions."""
