"""The `query` tool, through which cells read PostgreSQL, MySQL and MariaDB. The host holds the connections."""
