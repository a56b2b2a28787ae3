"""The web page and its API. `codeact.web.server.Server` runs them; that needs the `web` extra."""
