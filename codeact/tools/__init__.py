"""Host tools that bring libraries and data into a sandbox that has no network. Both always ask first."""

from codeact.tools.downloads import download, downloader
from codeact.tools.packages import install

__all__ = ["download", "downloader", "install"]
