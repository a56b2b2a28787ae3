"""Reduces a line that is redrawn, such as a progress bar, to its last state.

A terminal discards whatever a carriage return or a backspace overwrites. Doing that here would lose rows of
data that end in carriage returns, and would let a cell hide text from the person who approves it. So a state
(one version of the line) is dropped only if it looks like progress. Any other state gets its own line, and the
dropped states are counted.
"""

import re

# Matches a line ending, a move to the start of the line, backspaces, a move up (used by nested progress bars), or
# erasing to the right.
_CONTROL = re.compile(r"(\r?\n|\r|\x1b\[(?:[12]K|[01]?G)|\x08+|\x1b\[A|\x1b\[0?K)")
_REDRAWS = re.compile(r"\r(?!\n)|\x08|\x1b\[(?:[012]?K|[01]?G|A)")
_UNFINISHED = re.compile(r"(?:\r|\x1b(?:\[[012]?)?)\Z")
# Matches colour codes, the units after numbers, and everything else that is not a letter.
_NOT_WORDS = re.compile(r"\x1b\[[\d;]*m|[\d?][A-Za-z/]{1,6}\b|[\W\d_]")
_COUNTER = re.compile(r"\d ?%|(?<![\d/])\d+(?: ?/ ?| of )\d+(?![\d/])")
# A separator between fields, but not one between thousands.
_FIELDS = re.compile(r"\t|;\S|(?<!\d),\S|,(?!\d{3}\b)\S")
_ONLY_FIGURES = re.compile(r"[\d\s.,:/+|-]*")
_SHORT_NUMBER = re.compile(r"\d{1,18}")
#: States with different words count as progress only if at least this many in a row resemble each other.
_LONG_RUN = 5
#: Text with plain carriage returns may be rows of data, so it counts as progress only after this many similar states.
_LONG_PLAIN_RUN = 40
_LONGEST_LINE = 1 << 16


class ProgressLines:
    """Takes one stream's text as it arrives, and returns the part that is final and cannot be overwritten."""

    def __init__(self) -> None:
        #: How many states were dropped.
        self.dropped = 0
        self._unread = ""
        self._moved_up = False
        self._start_line()

    def _start_line(self) -> None:
        self._state: str = ""
        # The current run of similar states: those not yet dropped or returned, and how many it has had in all.
        self._run: list[str] = []
        self._run_length = 0
        self._written = self._redrawn = self._animated = self._begun = False

    @property
    def unfinished(self) -> str:
        """The text of the last line, or "" if something has begun to overwrite it."""
        return "" if self._redrawn or self._unread else self._state

    def feed(self, text: str) -> str:
        """Add more text, and return the part that is now final."""
        text = self._unread + text
        cut = found.start() if (found := _UNFINISHED.search(text, max(len(text) - 3, 0))) else len(text)
        text, self._unread = text[:cut], text[cut:]
        if self._redrawn or _REDRAWS.search(text):
            settled = "".join(map(self._take, filter(None, _CONTROL.split(text))))
        else:
            lines, end, rest = (self._state + text).rpartition("\n")
            settled, self._state = lines + end, rest
            self._begun &= not end
        return settled + (self._release() if len(self._state) > _LONGEST_LINE else "")

    def release_unfinished(self) -> str:
        """Return the unfinished line as final, because other output comes after it."""
        return self._release() if self.unfinished else ""

    def finish(self) -> str:
        """Return all the remaining text as final."""
        unread, self._unread = self._unread, ""
        ending = "\n" if self._redrawn or unread == "\r" else ""
        text = self._release() + unread.removesuffix("\r")
        return text and text + ending

    def _take(self, piece: str) -> str:
        if not _CONTROL.fullmatch(piece):
            self._state += piece
            self._written = True
            return ""
        if piece.endswith("\n"):
            if not self._moved_up:
                text = self._release()
                self._begun = False
                return text + piece
            self._moved_up, piece = False, "\r"
        if piece in ("\x1b[K", "\x1b[0K"):
            self._animated |= self._redrawn
            return ""
        # Data never starts with a carriage return or contains other terminal controls, so these mean an animation.
        self._animated |= piece != "\r" or not (self._state or self._redrawn)
        self._moved_up |= piece == "\x1b[A"
        settled = ("\n" if self._begun else "") + self._end_state()
        self._state = self._state[: -len(piece)] if piece[0] == "\b" else ""
        self._redrawn, self._written, self._begun = True, False, False
        return settled

    def _end_state(self) -> str:
        """Compare the state with the previous one, and return the earlier states that turn out not to be progress."""
        state, settled = self._state, ""
        if not state.strip() or (self._redrawn and not self._written):
            return ""
        if self._run and self._animated and self._same_words(self._run[-1], state):
            self.dropped += self._run.pop() != state
        elif self._run:
            related = self._resemble(self._run[-1], state) or self._same_words(self._run[-1], state)
            # A counter's last state is replaced by what follows it, as "99%" is by "Done".
            if self._run_length > len(self._run) == 1:
                self.dropped += 1
                self._run = []
            if not related:
                settled = "".join(f"{earlier}\n" for earlier in self._run)
                self._run, self._run_length = [], 0
        self._run_length += 1
        if self._run_length >= (_LONG_RUN if self._animated else _LONG_PLAIN_RUN):
            self.dropped += len(self._run)
            self._run = []
        self._run.append(state)
        return settled

    def _release(self) -> str:
        text = self._end_state() + "\n".join(self._run) if self._redrawn else self._state
        begun = self._begun or bool(text)
        self._start_line()
        self._begun = begun
        return text

    def _same_words(self, earlier: str, later: str) -> bool:
        return not self._are_data(earlier, later) and _NOT_WORDS.sub("", earlier) == _NOT_WORDS.sub("", later)

    def _resemble(self, earlier: str, later: str) -> bool:
        if self._are_data(earlier, later):
            return False
        counting = bool(_COUNTER.search(earlier) and _COUNTER.search(later))
        return self._animated or counting or earlier[:4] == later[:4]

    def _are_data(self, earlier: str, later: str) -> bool:
        if self._animated:
            return False
        if _SHORT_NUMBER.fullmatch(earlier) and _SHORT_NUMBER.fullmatch(later):
            return int(later) != int(earlier) + 1
        figures = _ONLY_FIGURES.fullmatch(earlier) and not _COUNTER.search(earlier)
        return bool(figures or _FIELDS.search(earlier))


def dropped_note(count: int) -> str:
    """The line that tells the reader how many states were dropped."""
    return f"[Redrawn lines show their last state. Earlier states left out: {count:,}]\n"


def last_states(text: str) -> str:
    """The complete text, with each progress line reduced to its last state."""
    lines = ProgressLines()
    settled = lines.feed(text) + lines.finish()
    if not lines.dropped:
        return settled
    return settled.removesuffix("\n") + "\n" + dropped_note(lines.dropped)
