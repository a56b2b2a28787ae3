"""Reply parsing, prompts, history, budgets, one file for each mode, `Agent` and `Session`."""
