"""What a run did to the files, worked out on the host from the manifests and the blobs alone."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import BinaryIO

from codeact.container.blobs import open_entry
from codeact.container.cell import Change
from codeact.container.tree import Entry, Tree, compare
from codeact.guard.diffs import describe_change
from codeact.guard.findings import Finding
from codeact.guard.outcomes import Action
from codeact.guard.policy import Policy
from codeact.guard.requests import Effect
from codeact.guard.workbench import Workbench
from codeact.store.host_files import hazard

_MAX_DIFFS = 20

#: The content that each path may be given, or `None` where it may be deleted.
Consent = dict[str, Entry | None]


class Effects:
    def __init__(self, bench: Workbench, action: Action, after: Tree) -> None:
        self._bench, self._after = bench, after
        self.changes = compare(bench.listing.files, after)
        self._users = {*bench.listing.inputs, *action.protects} if self.changes else set()
        #: The changes that need consent, and why.
        self.guarded = {c.path: finding for c in self.changes if (finding := self._finding(c))}

    def consent(self) -> Consent:
        """What a person who has seen these effects approves."""
        return {path: self._after.get(path) for path in self.guarded}

    def beyond(self, consent: Mapping[str, Entry | None], policy: Policy) -> list[Finding]:
        """The changes that neither a person nor their policy has agreed to."""
        return [
            finding
            for path, finding in self.guarded.items()
            if not (path in consent and consent[path] == self._after.get(path))
            and not (finding.kind != "process" and policy.allows(finding.kind))
        ]

    def described(self) -> list[Effect]:
        ordered = sorted(self.changes, key=lambda change: change.path not in self.guarded)
        return [
            Effect(
                path=change.path,
                kind=change.kind,
                guarded=change.path in self.guarded,
                diff=self._diff(change.path) if position < _MAX_DIFFS else "",
            )
            for position, change in enumerate(ordered)
        ]

    def _finding(self, change: Change) -> Finding | None:
        if change.path in self._users and change.kind == "deleted":
            return Finding(kind="delete", line=0, message=f"deletes {change.path}")
        if change.path in self._users and change.kind == "modified":
            return Finding(kind="overwrite", line=0, message=f"changes {change.path}")
        if self._bench.folder and change.kind != "deleted":
            entry = self._after[change.path]
            if what := hazard(change.path, entry, open_entry(self._bench.blobs, entry).read(4)):
                return Finding(kind="process", line=0, message=f"puts {what} in your folder: {change.path}")
        return None

    def _diff(self, path: str) -> str:
        before, after = self._bench.listing.files.get(path), self._after.get(path)
        if before and after and before.chunks == after.chunks and before.directory == after.directory:
            return "made executable" if after.executable else "no longer executable"
        return describe_change(path, self._opener(before), self._opener(after))

    def _opener(self, entry: Entry | None) -> Callable[[], BinaryIO] | None:
        return partial(open_entry, self._bench.blobs, entry) if entry and not entry.directory else None
