"""`Agent`: a model with its tools and its policy. It makes and opens sessions."""

import copy
import importlib
import logging
import os
import runpy
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langchain_core.language_models import BaseChatModel

from codeact.errors import FileError, SessionError, StoreError, UsageError, needs_extra
from codeact.gate.policy import Policy
from codeact.gate.requests import Request
from codeact.gate.tool_journal import ASK_USER, check_ask_tools
from codeact.messages import Message
from codeact.models.usage import Budget
from codeact.modes.tasks.config import MCP_FILE, OWN_MODEL, SessionConfig, config_options
from codeact.modes.tasks.model_set import ModelSet
from codeact.modes.tasks.results import Result
from codeact.options import AgentOptions, check_keywords, merge, with_keywords_of
from codeact.runtime import sources
from codeact.runtime.backends.base import Backend
from codeact.runtime.backends.docker.containers import LocalDocker
from codeact.runtime.backends.limits import Limits
from codeact.runtime.host_tools import Tool, tools_by_name
from codeact.runtime.pool import Pool
from codeact.runtime.sources import PathLike, Paths
from codeact.session.session import Output, Session
from codeact.session.stored import StoredSessions
from codeact.settings import Settings
from codeact.store.log import Log
from codeact.store.store import SessionInfo, Store
from codeact.threads import in_thread
from codeact.tools.databases.addresses import check_databases, storable
from codeact.tools.databases.tool import QUERY, query_tool
from codeact.tools.mcp.config import Servers, read_servers

if TYPE_CHECKING:
    from langgraph.graph.state import CompiledStateGraph

ModelSpec = str | BaseChatModel
_logger = logging.getLogger("codeact")

_BUILT_IN = ("install", "download")
# How a tool is stored that comes from the MCP servers in a file.
_connecting = threading.Lock()


@dataclass(kw_only=True)
class AgentKeywords(AgentOptions):
    """The keywords of `Agent`: the options, and the objects that only a program can give."""

    policy: Policy | None = None
    budget: Budget | None = None
    limits: Limits | None = None
    pool: Pool | None = None
    on_request: Callable[[Request], object] | None = None


class Agent:
    """Answers questions by running a model's Python in a sandbox.

    An option left as `None` comes from the settings for a new session, and from the store for an opened one.
    An option such as `ask`, `steps` or `memory` sets one field of `policy`, `budget` or `limits`.
    A tool is a function, a LangChain tool, or text that names one: "download", "FILE.py:NAME", "MODULE:NAME".
    `attempts` is the most attempts at a task, one by default; they stop as soon as two agree. `second_model`
    makes those after the first. `databases` maps names to the URLs of servers, which cells read with `query`.
    `mcp_servers` is a mapping in the `mcpServers` format, or a JSON file of one; their tools become host tools.
    Nothing is contacted until it is needed.
    """

    @with_keywords_of(AgentKeywords)
    def __init__(self, model: ModelSpec | None = None, **keywords: Any) -> None:
        check_keywords(keywords, [field.name for field in fields(AgentKeywords)])
        given = {name: value for name, value in {"model": model, **keywords}.items() if value is not None}
        pool: Pool | None = given.get("pool")
        on_request: Callable[[Request], object] | None = given.get("on_request")
        if not isinstance(pool, Pool | None) or not (on_request is None or callable(on_request)):
            raise UsageError(Message("`pool` takes a Pool, and `on_request` a function of the request."))
        settings = Settings(home=given.get("home"))
        options = settings.agent_options() | given
        self.home, self.pool, self._on_request = settings.home, pool, on_request
        self._base_url: str | None = given.get("base_url")
        self._backend: Backend = LocalDocker()
        self._tools, tool_sources = load_tools(options.get("tools", ()))
        self._urls = check_databases(options.get("databases", {}))
        if self._urls and QUERY in self._tools:
            raise UsageError(
                Message(
                    "Cells read databases with {query!r}. Give your tool of that name another.", query=QUERY
                )
            )
        self._tools |= self._query_tool(storable(self._urls))
        mcp_servers = options.get("mcp_servers")
        self._mcp_servers = read_servers(mcp_servers) if mcp_servers else {}
        self._mcp_names = frozenset(self._mcp_servers if "mcp_servers" in given else ())
        # Tools from the settings are for new sessions. An opened session gains only those given as keywords.
        self._given_tools = set(tool_sources if "tools" in given else ())
        # A mapping may hold keys, so only a file's name is stored.
        self._mcp_source = None
        if isinstance(mcp_servers, str | os.PathLike):
            self._mcp_source = f"{MCP_FILE}{Path(mcp_servers).expanduser().absolute()}"
        self._objects = {role: spec for role, spec in given.items() if isinstance(spec, BaseChatModel)}
        self._given = config_options(given | dict.fromkeys(self._objects, OWN_MODEL))
        if given.get("databases"):
            self._given["databases"] = storable(self._urls)
        pooled = {"limits": pool.limits, **({"image": pool.image} if pool.image else {})} if pool else {}
        self.setup = SessionConfig.from_layers(
            config_options(settings.agent_options()),
            pooled,
            self._given,
            {"tools": tool_sources, "databases": storable(self._urls)},
        )
        self._models = ModelSet.of(self.setup, self._objects, self._base_url)

    def run(self, task: str, files: Paths = (), output: Output = None) -> Result:
        """Do one task in a new session. If the result is `waiting`, go on with `open(result.session_id)`."""
        session = self.session(files)
        try:
            return session.run(task, output=output)
        finally:
            self._discard_if_unused(session)

    async def arun(self, task: str, files: Paths = (), output: Output = None) -> Result:
        """`run`, for async code. Cancelling it interrupts the task."""
        session = await in_thread(lambda: self.session(files), lambda: None)
        try:
            return await session.arun(task, output=output)
        finally:
            await in_thread(lambda: self._discard_if_unused(session), lambda: None)

    def session(
        self, files: Paths = (), folder: PathLike | None = None, mounts: Mapping[str, PathLike] | None = None
    ) -> Session:
        """Start a session, with copies of `files`.

        With `folder`, its files are the inputs and committed changes go back there.
        """
        check_ask_tools(self.setup.policy.ask_tools, self.tools)
        root = self._check_folder(folder) if folder else None
        places = {"folder": root, "mounts": sources.mounts_as_given(mounts)}
        files = () if files is None else files
        files = list(files) if isinstance(files, Iterable) and not isinstance(files, str) else [files]
        sources.gather(files, on_note=lambda note: None)
        log = self.store.create()
        session = None
        try:
            session = self._open(log, lambda: self.setup.model_copy(update=places))
            session.refresh()
            session.add(files)
        except BaseException:
            if session:
                session.close()
            self.store.delete(log.session)
            raise
        return session

    def open(self, id: str) -> Session:
        """Open a stored session, to go on with it. Nothing is run again."""
        log = self.store.log(id)
        self._connect()
        if id.startswith("batch-"):
            raise SessionError(
                Message("{id} is a batch, not a session. Run the batch again to go on with it.", id=id)
            )

        def setup() -> SessionConfig:
            if (stored := log.slot("setup", SessionConfig)) is None:
                raise StoreError(
                    Message("Session {id} was never fully made. Delete it with `codeact sessions`.", id=id)
                )
            # An address that was stored for one model must not be sent another's requests.
            fresh = (
                {"base_url": self.setup.base_url}
                if self._given.get("model", stored.model) != stored.model
                else {}
            )
            tools = stored.tools | {n: spec for n, spec in self.setup.tools.items() if n in self._given_tools}
            config = SessionConfig.from_layers(dict(stored), fresh, self._given)
            policy = config.policy
            databases = stored.databases | self._given.get("databases", {})
            names = [*tools, *self._query_tool(databases)]
            guarded = _ask_tools_on_opening(stored.policy.ask_tools, policy.ask_tools, names)
            merged: dict[str, Any] = {
                "tools": tools,
                "databases": databases,
                "policy": policy.model_copy(update={"ask_tools": guarded}),
            }
            return config.model_copy(update=merged)

        return self._open(log, setup)

    def variant(self, store: Store, pool: Pool | None, backend: Backend, **changes: object) -> "Agent":
        """Internal. This agent with some of its set-up changed, and models of its own."""
        self._connect()
        other = copy.copy(self)
        vars(other).pop("graph", None)
        other.store, other.home, other.pool, other._backend = store, store.home, pool, backend
        other._given, other.setup = (
            merge(self._given, changes),
            SessionConfig(**{**dict(self.setup), **changes}),
        )
        other._models = ModelSet.of(other.setup, self._objects, self._base_url)
        return other

    @property
    def models(self) -> ModelSet:
        """Internal. The model, the critic and the planner."""
        return self._models

    @property
    def tools(self) -> Mapping[str, Tool]:
        """Internal. The host tools, by name."""
        self._connect()
        return self._tools

    @property
    def on_request(self) -> Callable[[Request], object] | None:
        """The function that is called with each new request, if one was given."""
        return self._on_request

    def sessions(self) -> list[SessionInfo]:
        """The sessions stored in this home."""
        return self.stored.summaries()

    def approvals(self) -> list[Request]:
        """Everything in this home that waits for a person, the oldest first."""
        return self.stored.waiting()

    def approve(self, id: str, *, by: str | None = None) -> None:
        """Approve a request. This only records the decision, for the session's owner to act on."""
        self.stored.decide(id, "approve", by=by)

    def edit(self, id: str, code: str, *, by: str | None = None) -> None:
        """Record other code in place of a request's."""
        self.stored.decide(id, "edit", code, by=by)

    def reject(self, id: str, reason: str = "", *, by: str | None = None) -> None:
        """Record that a request is rejected."""
        self.stored.decide(id, "reject", reason, by=by)

    def respond(self, id: str, text: str, *, by: str | None = None) -> None:
        """Record the answer to a question, or a reply in words to another request."""
        self.stored.decide(id, "respond", text, by=by)

    @cached_property
    def graph(self) -> "CompiledStateGraph[Any]":
        """The agent as a LangGraph graph over `messages`, to run by itself or inside another."""
        from codeact.session.langgraph_adapter import agent_graph

        return agent_graph(self.store, self.session, self.open)

    @cached_property
    def store(self) -> Store:
        """Internal. The store in this home."""
        return Store(self.home)

    @property
    def stored(self) -> StoredSessions:
        """Internal. The sessions and requests in this home, to read and answer without opening a session."""
        return StoredSessions(self.store)

    def _connect(self) -> None:
        """Add the MCP servers' tools, the first time that tools are needed."""
        with _connecting if self._mcp_servers else nullcontext():
            if self._mcp_servers:
                found = _mcp_tools(self._mcp_servers, self._tools)
                named = self.setup.tools | dict.fromkeys(found, self._mcp_source)
                self.setup = self.setup.model_copy(update={"tools": named})
                self._tools, self._mcp_servers = self._tools | found, {}
                self._given_tools.update(found if self._mcp_names else ())

    def _discard_if_unused(self, session: Session) -> None:
        session.close()
        self.stored.delete_if_unused(session.id)

    def _open(self, log: Log, read_setup: Callable[[], SessionConfig]) -> Session:
        lock = self.store.lock(log.session)
        try:
            setup = read_setup()
            # The session uses this agent's tool only if it names the tool, and from the same source.
            own = {
                name: self._tools[name]
                for name, spec in setup.tools.items()
                if (name, spec) in self.setup.tools.items()
            }
            stored = _stored_tools(setup.tools, own, self._mcp_names)
            same = all(getattr(setup, name) == getattr(self.setup, name) for name in _MODEL_SETTINGS)
            # The stored address has no credentials. If it is the one in the settings, they supply them.
            base_url = self._base_url or (setup.base_url if setup.base_url != self.setup.base_url else None)
            models = self._models if same else ModelSet.of(setup, self._objects, base_url)
            # A tool that its file has since switched off is not one that the session waits for.
            still_on = {
                name: spec
                for name, spec in setup.tools.items()
                if name in stored | own or not (spec or "").startswith(MCP_FILE)
            }
            session = Session(
                self.store,
                log,
                lock,
                setup.model_copy(update={"tools": still_on}),
                models,
                stored | own | self._query_tool(setup.databases),
                self.pool,
                self._backend,
                self._on_request,
            )
            log.set_slot("setup", setup)
        except BaseException:
            lock.release()
            raise
        return session

    def _query_tool(self, stored: Mapping[str, str | None]) -> dict[str, Tool]:
        """The tool for a session's databases, if it has any."""
        urls = {name: self._urls.get(name) or url for name, url in stored.items()}
        return {QUERY: query_tool(urls)} if urls else {}

    def _check_folder(self, folder: PathLike) -> Path:
        path = sources.existing(folder)
        if not path.is_dir():
            raise FileError(
                Message("{folder} is a file, not a folder. Give it in `files`.", folder=os.fspath(folder))
            )
        if self.store.home.resolve().is_relative_to(path):
            raise FileError(
                Message(
                    "{path} holds codeact's own store, {home}. Choose a folder inside it.",
                    path=path,
                    home=self.home,
                )
            )
        return path


_MODEL_SETTINGS = (
    "model",
    "critic",
    "planner",
    "second_model",
    "base_url",
    "temperature",
    "context",
    "thinking",
)


def _ask_tools_on_opening(
    stored: Sequence[str], given: Sequence[str], tools: Collection[str]
) -> tuple[str, ...]:
    """The tools that an opened session asks about. One that it guarded stays guarded, whatever is given.

    A session may have been stored with a name that is no tool's. Any tool may have been meant, so all ask.
    """
    check_ask_tools(set(given) - set(stored), tools)
    unknown = set(stored).difference(tools)
    if unknown:
        _logger.warning(
            "This session's ask_tools names %r, which is not among its tools, so every tool asks first.",
            min(unknown),
        )
    return tuple(dict.fromkeys((*stored, *given, *(tools if unknown else ()))))


def load_tools(given: Iterable[object]) -> tuple[dict[str, Tool], dict[str, str | None]]:
    """The tools by name, and for each the text that loads it again, if it was given as text."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise UsageError(Message("`tools` is a list of functions or LangChain tools."))
    items = [_absolute(item) if isinstance(item, str) else _named(item) for item in given]
    tools = tools_by_name(_load(item) if isinstance(item, str) else item for item in items)
    if ASK_USER.name in tools:
        raise UsageError(Message("{name!r} is built in. Give your tool another name.", name=ASK_USER.name))
    return tools, {
        name: item if isinstance(item, str) else None for name, item in zip(tools, items, strict=False)
    }


def _stored_tools(
    specs: Mapping[str, str | None], given: Collection[str], given_servers: Collection[str]
) -> dict[str, Tool]:
    """Those of a stored session's tools that were not given, and can be loaded again.

    An MCP server that was given takes the place of the stored one of its name, with whatever it switches off.
    """
    wanted = {name: spec for name, spec in specs.items() if spec and name not in given}
    files = {spec for spec in wanted.values() if spec.startswith(MCP_FILE)}
    tools, _ = load_tools(spec for spec in wanted.values() if spec not in files)
    for file in files:
        others = [name for name, spec in specs.items() if spec != file]
        servers = read_servers(file.removeprefix(MCP_FILE))
        found = _mcp_tools(servers | dict.fromkeys(given_servers), others, wanted)
        tools |= {name: tool for name, tool in found.items() if wanted.get(name) == file}
    return tools


def _mcp_tools(servers: Servers, taken: Collection[str], known: Collection[str] = ()) -> dict[str, Tool]:
    if not any(servers.values()):
        return {}
    with needs_extra("mcp", "`mcp_servers`"):
        from codeact.tools.mcp.server_tools import tools_of
    return tools_of(servers, taken, known)


def _named(tool: object) -> object:
    """A built-in tool goes by its name, so that any process can load it again."""
    name = getattr(tool, "__qualname__", None)
    return name if name in _BUILT_IN and tool is _load(name) else tool


def _absolute(spec: str) -> str:
    place, _, name = spec.rpartition(":")
    return f"{os.path.abspath(os.path.expanduser(place))}:{name}" if place.endswith(".py") else spec


def _load(spec: str) -> object:
    place, _, name = f"codeact.tools:{spec}".rpartition(":") if spec in _BUILT_IN else spec.rpartition(":")
    if not place:
        raise UsageError(
            Message(
                "A tool is {built_in}, FILE.py:FUNCTION or MODULE:FUNCTION, not {spec!r}.",
                built_in=", ".join(_BUILT_IN),
                spec=spec,
            )
        )
    if place.endswith(".py") and not Path(place).is_file():
        raise UsageError(
            Message("Cannot load the tool {name}: there is no file {place}.", name=name, place=place)
        )
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    except Exception as error:
        raise UsageError(
            Message(
                "Cannot load the tool {spec}: {name}: {error}",
                spec=spec,
                name=type(error).__name__,
                error=error,
            )
        ) from None
    if name not in names:
        raise UsageError(
            Message(
                "Cannot load the tool {spec}: {place} has no {name!r}.", spec=spec, place=place, name=name
            )
        )
    return names[name]
