"""All that a model is told, and fitting it into the model's window."""
