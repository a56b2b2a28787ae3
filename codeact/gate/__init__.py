"""The gate: every cell is checked here before its changes are committed."""
