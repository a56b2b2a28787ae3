"""Reports of a session, as HTML, Word or Excel. Text in a report is never interpreted as markup or a formula."""
