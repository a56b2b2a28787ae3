"""Shows changes to workbooks, documents and databases on approval cards."""
