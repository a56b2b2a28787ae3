"""Reports of a session, as HTML, Word or Excel. All text in them stays text."""
