"""Host tools that bring libraries and data into a sandbox with no network. Both always need approval."""

from codeact.tools.downloads import download, downloader
from codeact.tools.packages import install

__all__ = ["download", "downloader", "install"]
