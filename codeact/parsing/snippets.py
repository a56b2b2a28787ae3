"""Judge and tidy the text of one block, without running it."""

import ast
import re
import warnings

_FILENAME = "<reply>"
_PROMPT = re.compile(r"(?:>>>|In ?\[[\d ]*\]:)(?: |$)")
_CONTINUATION = re.compile(r" *\.\.\.:?(?: |$)")
_MAGIC = re.compile(r"^([ \t]*+)(?:\w++ *+= *+)?(?:%{1,2}[a-z]|![\w./]).*", re.M)
_CODE_LINE = re.compile(r"^[ \t]*+(?:import \w|from [\w.]++ import|[\w.]++(?:[(\[]| = ))", re.M)
_WORK = (ast.Call, ast.Import, ast.ImportFrom, ast.Assign, ast.AugAssign, ast.NamedExpr)

# The kernel reports a doubtful escape when the cell runs; it does not belong on the host's terminal.
warnings.filterwarnings("ignore", module=_FILENAME)


def without_prompts(body: str) -> str:
    """The code of an interactive transcript, less its prompts and output. Other text is unchanged."""
    lines = body.split("\n")
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    if not _PROMPT.match(first):
        return body
    code, continues = [], False
    for line in lines:
        prompt = _PROMPT.match(line) or (_CONTINUATION.match(line) if continues else None)
        continues = prompt is not None
        if prompt:
            code.append(line[prompt.end() :])
    return "\n".join(code).strip()


def parses(code: str) -> bool:
    return _tree(code) is not None


def does_work(code: str) -> bool:
    """Whether it parses and holds a call, an import or an assignment."""
    tree = _tree(code)
    return tree is not None and any(
        isinstance(node, _WORK) or (isinstance(node, ast.AnnAssign) and node.value) for node in ast.walk(tree)
    )


def looks_like_code(text: str) -> bool:
    return bool(_CODE_LINE.search(text))


def _tree(code: str) -> ast.Module | None:
    for source in (code, _MAGIC.sub(r"\1pass", code)):
        try:
            return ast.parse(source, _FILENAME)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return None
