"""Suggests fixes for code written for pandas 1 or 2 or NumPy 1, which models often write and which fails here."""

import re

_NUMERIC_ONLY = (
    "text columns are not left out by themselves. Pass numeric_only=True, or select numeric columns first."
)

# Each key is a pattern for the error's last line. Errors whose own message explains the fix are not listed.
_FIXES = {
    r"'(DataFrame|Series)' object has no attribute 'append'": "use pd.concat([first, second]).",
    r"'DataFrame' object has no attribute 'applymap'": "use df.map(function).",
    r"'(DataFrame|Series)' object has no attribute 'iteritems'": "use .items().",
    r"'(DataFrame|Series)' object has no attribute 'ix'": "use .loc for labels, or .iloc for positions.",
    r"'(DataFrame|Series)' object has no attribute 'as_matrix'": "use .to_numpy().",
    r"'(DataFrame|Series)' object has no attribute 'mad'": "use (x - x.mean()).abs().mean().",
    r"'(DataFrame|Series)' object has no attribute '(pad|backfill)'": "use .ffill() or .bfill().",
    r"object has no attribute 'is_monotonic'": "use .is_monotonic_increasing.",
    r"'Datetime\w+' object has no attribute 'week(ofyear)?'": "use .isocalendar().week.",
    r"'\w+Writer' object has no attribute 'save'": "use writer.close().",
    r"module 'pandas' has no attribute 'value_counts'": "use pd.Series(values).value_counts().",
    r"module 'numpy' has no attribute 'trapz'": "use np.trapezoid.",
    r"fillna\(\) got an unexpected keyword argument 'method'": "use .ffill() or .bfill().",
    r"unexpected keyword argument '(error|warn)_bad_lines'": "use on_bad_lines='skip'.",
    r"unexpected keyword argument 'delim_whitespace'": r"use sep=r'\s+'.",
    r"unexpected keyword argument 'line_terminator'": "use lineterminator.",
    r"unexpected keyword argument '(infer_datetime_format|squeeze|datetime_is_numeric)'": "leave that argument out.",
    r"invalid error value specified|errors must be one of 'raise'": "errors='ignore' is gone. Use errors='coerce'.",
    r"(NDFrame|DataFrame|Series|StringMethods)\.\w+\(\) takes .* positional": "name the arguments, as in axis=1.",
    r"Cannot perform reduction '\w+' with string|dtype 'str' does not support operation": _NUMERIC_ONLY,
    r"Invalid value '.*' for dtype": "a column keeps its type. First use .astype(float) or .astype(object).",
    r"Cannot interpret '<StringDtype": "use pd.api.types.is_numeric_dtype(df[column]).",
    r"No engine for filetype: '(csv|tsv|txt)'": "to_excel writes workbooks. For this file use to_csv.",
    r"assignment destination is read-only": "change a .copy() of the array, or assign with df.loc.",
    r"This event loop is already running": "use `await`, or asyncio.run.",
}
# These errors have other causes too, so each fix applies only if the error came from the named pandas function.
_FIXES_WITHIN = {
    ("corr", r"could not convert string to float"): _NUMERIC_ONLY,
    ("cov", r"could not convert string to float"): _NUMERIC_ONLY,
    ("Series.__getitem__", r"KeyError: -?\d+$"): "a number in [] is a label. For a position, use .iloc[n].",
    ("read_json", r"FileNotFoundError.*: ['\"]\s*[\[{]"): "wrap JSON text in io.StringIO(text).",
    ("DataFrame.__getitem__", r"KeyError: 'index'$"): (
        "there is no column 'index'. value_counts().reset_index() gives the column's own name and 'count'."
    ),
}


def suggested_fix(message: str, functions: list[str]) -> str:
    """The fix for an error, or "". `functions` has the qualified names of the pandas functions in its traceback."""
    names = {*functions, *(name.rpartition(".")[2] for name in functions)}
    within = {pattern: text for (name, pattern), text in _FIXES_WITHIN.items() if name in names}
    return next((text for pattern, text in (_FIXES | within).items() if re.search(pattern, message)), "")
