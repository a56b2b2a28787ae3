"""The file formats whose changes an approval card shows in detail."""

from codeact.analyst.office.databases import DatabaseFormat
from codeact.analyst.office.documents import DocumentFormat
from codeact.analyst.office.workbooks import WorkbookFormat
from codeact.gate.formats import FileFormat

#: Databases come first, because they are recognised by their contents, whatever their names.
OFFICE_FORMATS: tuple[FileFormat, ...] = (DatabaseFormat(), WorkbookFormat(), DocumentFormat())
