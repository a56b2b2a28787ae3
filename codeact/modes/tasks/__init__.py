"""What a session and its modes share: the config, the models, a task, its events and its result."""
