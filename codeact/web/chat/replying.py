"""Answers one message of a chat, in the session that its conversation has."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from codeact import Request
from codeact.backends.limits import spell_size
from codeact.errors import RequestError, home_errors
from codeact.models.usage import Usage
from codeact.runtime.cell import clip
from codeact.session.session import Session
from codeact.session.stored import ChatTurn
from codeact.tasks.events import Event
from codeact.tasks.results import Result
from codeact.text import listed
from codeact.typed_words import NO, YES, typed_word
from codeact.web import uploads
from codeact.web.chat import markdown
from codeact.web.chat.matching import Conversation, reply_digest
from codeact.web.chat.messages import ChatRequest
from codeact.web.errors import HttpError
from codeact.web.links import links_to
from codeact.web.options import MAX_JSON_BYTES
from codeact.web.session_manager import SessionManager

# After a card, these only ask for the result. Any other message is a new task too.
_GO_ON = YES | {"", "continue", "go on", "ok", "okay", "done", "approve", "approved", "i approve", "rejected"}
_GO_ON |= {"继续", "已批准", "批准了", "已同意", "已拒绝", "好了"}
_REJECT = NO | {"reject", "cancel", "取消"}
_MAX_TOLD = 3000
_ONLY_EXCERPTS = (
    "Your chat client sent excerpts of a file, and not the file, so they were not used. "
    "Use codeact's Pipe for Open WebUI, or the server's --chat-folder."
)


class Reply(NamedTuple):
    """What a client is sent. `request` is the one that waits, if any does."""

    text: str
    usage: Usage = Usage()
    session: str | None = None
    request: Request | None = None


class Replier:
    """Makes the reply to one request of the person `name`. Links start with `base_url`."""

    def __init__(
        self, manager: SessionManager, name: str, asked: ChatRequest, chat: str, base_url: str
    ) -> None:
        self._manager, self._name, self._asked, self._base_url = manager, name, asked, base_url
        self._exchanges = asked.exchanges()
        for upload in (upload for exchange in self._exchanges for upload in exchange.uploads):
            uploads.check_size(manager, upload.name, len(upload.data))
        if len(self._exchanges[-1].question) > MAX_JSON_BYTES:
            raise HttpError(
                413, f"A message may be {spell_size(MAX_JSON_BYTES)} at most. Upload it as a file."
            )
        asker = ascii((name, asked.user or ""))
        self._conversation = Conversation(manager.sessions, asker, chat, self._exchanges)
        self._question, self._usage = self._exchanges[-1].question, Usage()
        self._parts: list[str] = []

    def reply(self, on_progress: Callable[[str], object], stop: Callable[[], bool]) -> Reply:
        """Do what the last message asks. Once `stop` holds, the task is interrupted."""
        manager, (before, covered) = self._manager, self._turn_before()
        if before:
            # A bookmark is there once the conversation has gone on from that turn: this message takes another way.
            id = manager.sessions.fork_at(before.session, before.task) or before.session
        else:
            id = manager.create(self._name)

        def on_event(event: Event) -> None:
            if text := markdown.of_event(event):
                on_progress(text)

        try:
            with manager.working(id, stop) as session, session.listening(on_event):
                turn = self._answer(session, before, covered)
                text, pending = markdown.joined(*self._parts), session.pending
        except BaseException:
            if not before and not manager.stored(id).task:
                manager.delete(id)
            raise
        done = {"reply": reply_digest(text), "finished": not pending, "request": pending and pending.id}
        manager.sessions.save_turn(turn.model_copy(update=done))
        return Reply(text, self._usage, id, pending)

    def _turn_before(self) -> tuple[ChatTurn | None, int]:
        if not (request := self._asked.after_request):
            return self._conversation.previous_turn()
        if not (turn := self._conversation.waiting_turn(request)):
            raise HttpError(404, f"There is no request {request!r}.")
        return turn, len(self._exchanges)

    def _answer(self, session: Session, before: ChatTurn | None, covered: int) -> ChatTurn:
        if before and self._asked.after_request:
            self._show(session, session.wait(0))
            return before
        files = before.files if before else []
        if before and (session.stored.open_request or (before.request and not before.finished)):
            only_that = self._finish_earlier(session, before)
            if session.pending or only_that:
                return self._conversation.new_turn(session.id, before.task, files)
        self._manager.check_room(self._name)
        if before:
            session.stored.bookmark(before.task)
        self._tell_context(session, before is None, covered)
        # Files that came while a card waited are in earlier messages.
        files = self._add_files(session, files)
        if not self._question:
            self._parts.append(markdown.aside(f"The session has these files: {listed(session.inputs)}."))
            turn = self._conversation.new_turn(session.id, "", files)
            return turn.model_copy(update={"task": turn.id})
        return self._run(session, files)

    def _finish_earlier(self, session: Session, before: ChatTurn) -> bool:
        """Show the earlier task's result, or its card again. Returns whether the message asked for no more."""
        word, request = typed_word(self._question).rstrip(".!"), session.pending
        # Only a decision that cannot let anything happen is taken from the chat.
        with suppress(RequestError):
            if request and request.kind == "question" and request.id == before.request and self._question:
                session.decide(request.id, "respond", self._question, by=self._name)
            elif request and word in _REJECT:
                session.decide(request.id, "reject", by=self._name)
        answered = False
        with suppress(RequestError):
            decision = self._manager.sessions.request(before.request or "").decision
            answered = bool(decision and decision.type == "respond" and decision.text == self._question)
        self._show(session, session.wait(0))
        only_that = answered or word in _GO_ON | _REJECT
        if session.pending and not only_that:
            self._parts.insert(
                0, markdown.aside("This waits for a decision, so your message was not acted on.")
            )
        return only_that

    def _tell_context(self, session: Session, is_new: bool, covered: int) -> None:
        """Give the model the client's system prompt, and the exchanges that were held without this server."""
        lines = [f"Instructions: {self._asked.instructions}"] if is_new and self._asked.instructions else []
        for exchange in self._exchanges[covered:-1]:
            lines += [f"User: {exchange.question}", f"Assistant: {exchange.reply}"]
        if lines:
            session.tell("Earlier in this chat:\n" + clip("\n".join(lines), _MAX_TOLD))
        if is_new and len(self._exchanges) > 1:
            self._parts.append(markdown.aside("This chat has a new session, without any earlier variables."))

    def _add_files(self, session: Session, known: list[str]) -> list[str]:
        """Copy in the files that the session has not had. One that it has had may since have been edited there."""
        served = uploads.served(self._manager)
        if new := [path for digest, path in served.items() if digest not in known]:
            session.add(new)
        sent = {upload.digest: upload for exchange in self._exchanges for upload in exchange.uploads}
        with (
            home_errors(self._manager.sessions.home),
            tempfile.TemporaryDirectory(prefix="codeact-upload-") as folder,
        ):
            for upload in (upload for digest, upload in sent.items() if digest not in known):
                Path(folder, upload.name).write_bytes(upload.data)
                uploads.add(self._manager, session, Path(folder, upload.name), replace=True)
        if self._asked.messages[-1].has_excerpts and not sent:
            self._parts.append(markdown.aside(_ONLY_EXCERPTS))
        return list(dict.fromkeys([*known, *served, *sent]))

    def _run(self, session: Session, files: list[str]) -> ChatTurn:
        turns = []

        def store_turn(event: Event) -> None:
            # At once, so that the conversation keeps its session if the reply is stopped or fails.
            if event.type == "task" and (task := session.stored.task):
                turns.append(self._conversation.new_turn(session.id, task.key, files))
                self._manager.sessions.save_turn(turns[0])

        with session.listening(store_turn):
            self._show(session, session.run(self._question, attempts=self._manager.options.page_attempts))
        return turns[0]

    def _show(self, session: Session, result: Result) -> None:
        self._usage += result.usage
        if result.pending:
            self._parts.append(markdown.of_request(result.pending, f"{self._base_url}/#/inbox"))
        else:
            links = links_to(session.stored, result, self._base_url, self._manager.options.link_seconds)
            self._parts.append(markdown.of_result(result, *links))
