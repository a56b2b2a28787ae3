"""Reads the text and the tables of PDF, Word and PowerPoint files, and of scans."""
