"""The parts of `diffs`: lines, encodings, tables and workbooks."""
