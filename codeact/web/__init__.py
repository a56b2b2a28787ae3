"""The web page and its API. `codeact.web.server.Server` runs them, and needs the `web` extra."""
