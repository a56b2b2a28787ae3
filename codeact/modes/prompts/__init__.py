"""The prompts that models are given, and the code that fits them into the context window."""
