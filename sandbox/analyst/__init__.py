"""The container's side of data analysis: reading tables and documents, and editing workbooks."""
