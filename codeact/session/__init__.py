"""`Session`, with its config, tasks, results, events and export."""
