"""The agent's modes, each a small LangGraph graph that leaves `answer`, and perhaps `details`, in its state."""
