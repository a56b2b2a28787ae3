"""Reads and adds the cell styles that are needed to show dates."""

from copy import deepcopy

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format

from sandbox.analyst.workbooks.package import Element

DATE, TIME, DATE_AND_TIME = 14, 21, 22
# Built-in formats that show dates in Chinese, Japanese and Korean Excel.
_EAST_ASIAN_DATES = {*range(27, 37), *range(50, 59)}


class Styles:
    """The styles part. `root` is None in a workbook that has none."""

    def __init__(self, root: Element | None) -> None:
        self._styles = root.find("{*}cellXfs") if root is not None else None
        own = root.iterfind("{*}numFmts/{*}numFmt") if root is not None else ()
        codes = BUILTIN_FORMATS | {int(item.get("numFmtId")): item.get("formatCode") for item in own}
        dated = {number for number, code in codes.items() if is_date_format(code)}
        dated |= _EAST_ASIAN_DATES - codes.keys()
        styles = enumerate(self._styles if self._styles is not None else ())
        self._dated = {index for index, style in styles if int(style.get("numFmtId", 0)) in dated}
        self._made: dict[tuple[int, int], int] = {}

    def shows_date(self, style: int) -> bool:
        return style in self._dated

    def for_date(self, style: int, number_format: int) -> int | None:
        """The index of a style like `style` that shows dates, added if necessary.

        `None` if the workbook has no styles.
        """
        if self._styles is None or style >= len(self._styles):
            return None
        if style not in self._dated and (style, number_format) not in self._made:
            self._made[style, number_format] = len(self._styles)
            self._dated.add(len(self._styles))
            self._styles.append(copy := deepcopy(self._styles[style]))
            copy.attrib.update({"numFmtId": str(number_format), "applyNumberFormat": "1"})
            self._styles.set("count", str(len(self._styles)))
        return self._made.get((style, number_format), style)
