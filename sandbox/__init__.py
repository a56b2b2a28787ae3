"""The code that runs inside the container. The host never imports or trusts it."""
