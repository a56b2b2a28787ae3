"""The commands' groups of flags.

A command takes a whole group as one parameter:

    @with_flags
    def serve(flags: AgentFlags, port: int = 8000) -> None:
        agent = flags.agent()

A flag that was not given is `None`, and leaves the settings, or what a resumed session has stored, in force.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from codeact.errors import UsageError
from codeact.messages import Message

if TYPE_CHECKING:
    from codeact import Policy
    from codeact.agent import Agent
    from codeact.models.usage import Budget
    from codeact.modes.tasks.config import SessionConfig
    from codeact.runtime.backends.limits import Limits

T = TypeVar("T")
_ATTEMPTS_FOR_PEOPLE = 3
ModeName = Literal["codeact", "react", "plan", "replan", "reflect", "auto"]


def _section(title: str) -> Callable[..., Any]:
    def option(metavar: str | None, help: str, *names: str) -> Any:
        return typer.Option(*names, metavar=metavar, help=help, show_default=False, rich_help_panel=title)

    return option


flag, _model, _gate = _section("Options"), _section("Model"), _section("Approval")
_sandbox, _mode, _budget = _section("Sandbox"), _section("Mode"), _section(Message("Budget, for each task"))

Home = Annotated[Path | None, flag("DIR", Message("Where sessions are stored."), "--home")]
Json = Annotated[bool, flag(None, Message("Print JSON, alone on stdout."), "--json")]
Resume = Annotated[
    str | None, flag("ID", Message("Go on with a stored session; `last` is the latest."), "--resume")
]
Overwrite = Annotated[
    bool, flag(None, Message("Replace the output file if it exists, unless it is an input."), "--overwrite")
]
OverwriteOrForce = Annotated[
    bool,
    flag(None, Message("Replace the file if it exists, unless it is an input."), "--overwrite", "--force"),
]
InputFiles = Annotated[
    list[Path] | None, flag("PATH", Message("Copy in a file or folder. Repeatable."), "--file", "-f")
]
Folder = Annotated[
    Path | None, flag("DIR", Message("Work on a folder: changes are written back to it."), "--folder")
]
Mounts = Annotated[
    list[str] | None,
    flag("[NAME=]PATH", Message("Show large data read-only, as /data/NAME. Repeatable."), "--mount"),
]


@dataclass(kw_only=True)
class InputFlags:
    """The flags that give a session its files."""

    files: InputFiles = None
    folder: Folder = None
    mount: Mounts = None

    def mounts(self) -> dict[str, Path]:
        """The paths of --mount, by name."""
        found: dict[str, Path] = {}
        for given in self.mount or ():
            name, named, path = given.partition("=")
            if not named or Path(given).exists():
                name, path = Path(given).resolve().name, given
            if found.setdefault(name, Path(path)) != Path(path):
                raise UsageError(
                    Message("Two mounts are named {name!r}. Name one yourself: --mount NAME=PATH.", name=name)
                )
        return found


@dataclass(kw_only=True)
class SaveFlags:
    """The flags that say where new files and plots go."""

    out: Annotated[
        Path | None, flag("DIR", Message("Save new files and plots here, not in codeact-out/ID."))
    ] = None
    scripts: Annotated[
        bool, flag(None, Message("Also save scripts, programs and hidden files."), "--scripts")
    ] = False


@dataclass(kw_only=True)
class OutputFlags(SaveFlags):
    """The flags that say how a command gives its result."""

    json: Json = False
    wait: Annotated[
        bool, flag(None, Message("When a person is needed, wait for a decision made elsewhere."), "--wait")
    ] = False


@dataclass(kw_only=True)
class DecisionFlags(OutputFlags):
    """The flags of `approve`, `reject` and `respond`."""

    record_only: Annotated[
        bool, flag(None, Message("Record the decision, and do not carry the session on."), "--record-only")
    ] = False
    home: Home = None


@dataclass(kw_only=True)
class BatchFlags:
    """The flags of `batch`."""

    code: Annotated[str | None, flag("FILE", Message("Python for the rows that have no code or task."))] = (
        None
    )
    task: Annotated[str | None, flag("TEXT", Message("A task for the rows that have no code or task."))] = (
        None
    )
    text_column: Annotated[
        list[str] | None, flag("NAME", Message("A column of the CSV that is text, not numbers. Repeatable."))
    ] = None
    name: Annotated[
        str | None, flag("NAME", Message("Store results, so that a second run does what is left."))
    ] = None
    retry_failed: Annotated[
        bool, flag(None, Message("Also run stored jobs that failed."), "--retry-failed")
    ] = False
    workers: Annotated[int | None, flag("N", Message("How many jobs run at once."))] = None
    isolation: Annotated[
        Literal["container", "process"],
        flag("HOW", Message("container, or process: far faster, for jobs that trust each other.")),
    ] = "container"
    cluster: Annotated[str | None, flag("ADDRESS", Message("Run the containers on this Dask cluster."))] = (
        None
    )
    seed: Annotated[int | None, flag("N", Message("Make each job's random numbers repeatable."))] = None
    model_concurrency: Annotated[int | None, flag("N", Message("How many calls the model gets at once."))] = (
        None
    )
    progress: Annotated[bool, flag(None, Message("Show a progress bar on stderr."))] = True
    files: InputFiles = None
    mount: Mounts = None
    out: Annotated[
        Path | None, flag("PATH", Message("A folder for the jobs' files, or a .jsonl file for the results."))
    ] = None
    overwrite: Overwrite = False
    scripts: Annotated[
        bool, flag(None, Message("Also save scripts, programs and hidden files."), "--scripts")
    ] = False


@dataclass(kw_only=True)
class GateFlags:
    """The flags for running the user's own code: the sandbox, the policy, the tools and the critic."""

    home: Home = None
    tool: Annotated[
        list[str] | None, flag("TOOL", Message("A host tool: install, download or FILE.py:NAME. Repeatable."))
    ] = None
    database: Annotated[
        list[str] | None,
        flag("NAME=URL", Message("A PostgreSQL, MySQL or MariaDB server for cells to read. Repeatable.")),
    ] = None
    mcp_config: Annotated[
        Path | None, flag("FILE", Message("JSON with `mcpServers`, whose tools become host tools."))
    ] = None
    model: Annotated[
        str | None,
        _model(
            "NAME",
            Message("An Ollama model, or one after openai:, deepseek: or anthropic:."),
            "--model",
            "-m",
        ),
    ] = None
    base_url: Annotated[str | None, _model("URL", Message("The model's server."))] = None
    ask: Annotated[
        Literal["risky", "always", "never"] | None,
        _gate("WHEN", Message("risky, always, or never, which rejects whatever would have asked.")),
    ] = None
    allow: Annotated[
        list[str] | None,
        _gate(
            "KINDS",
            Message("Do not ask about these: delete, overwrite, process, network, install, opaque, tool."),
        ),
    ] = None
    deny: Annotated[
        list[str] | None, _gate("KINDS", Message("Reject these unasked. It wins over --allow."))
    ] = None
    ask_tool: Annotated[list[str] | None, _gate("NAMES", Message("Ask before each call of these tools."))] = (
        None
    )
    rehearse: Annotated[bool | None, _gate(None, Message("Run flagged code on copies before asking."))] = None
    other_approver: Annotated[bool | None, _gate(None, Message("Whoever asks may not approve."))] = None
    critic: Annotated[bool | None, _gate(None, Message("Have a model review flagged code."))] = None
    critic_model: Annotated[str | None, _gate("NAME", Message("Another model as the critic."))] = None
    timeout: Annotated[float | None, _sandbox("SECONDS", Message("How long a cell may run."))] = None
    memory: Annotated[str | None, _sandbox("SIZE", Message("The container's memory, such as 4g."))] = None
    disk: Annotated[str | None, _sandbox("SIZE", Message("The part of the memory that files may take."))] = (
        None
    )
    cpus: Annotated[float | None, _sandbox("N", Message("How many processors cells may use."))] = None
    allow_domain: Annotated[
        list[str] | None,
        _sandbox("HOSTS", Message("Let cells reach these by HTTP and HTTPS: host or *.host:port.")),
    ] = None
    runtime: Annotated[str | None, _sandbox("NAME", Message("Docker's runtime; runsc is gVisor."))] = None
    image: Annotated[
        str | None, _sandbox("TAG", Message("An image made by `codeact image build --with`."))
    ] = None

    def agent(self, stored: "SessionConfig | None" = None, **more: Any) -> "Agent":
        """The agent that the flags describe.

        `stored` is the set-up of a session that will be opened; `more` are further keywords of `Agent`.
        """
        keywords = self._keywords(stored) | more
        from codeact.agent import Agent

        return Agent(**keywords)

    def policy(self, stored: "SessionConfig | None" = None) -> "Policy | None":
        """The policy that the flags give, if they give any of it."""
        from codeact import Policy

        lists = {"allow": _words(self.allow), "deny": _words(self.deny), "ask_tools": _words(self.ask_tool)}
        given = self._given("ask", "rehearse", "other_approver") | {
            name: words for name, words in lists.items() if words
        }
        return _over(Policy, given, stored.policy if stored else None)

    def limits(self, stored: "SessionConfig | None" = None) -> "Limits | None":
        """The limits that the flags give, if they give any."""
        from codeact.runtime.backends.limits import Limits

        given = self._given("timeout", "memory", "disk", "cpus", "runtime")
        if self.allow_domain:
            given["network"] = _words(self.allow_domain)
        return _over(Limits, given, stored.limits if stored else None)

    def _keywords(self, stored: "SessionConfig | None") -> dict[str, Any]:
        return self._given("home", "model", "base_url", "image") | {
            "tools": self.tool or (),
            "databases": dict(map(_named_url, self.database)) if self.database else None,
            "mcp_servers": self.mcp_config,
            "critic": self.critic if self.critic is False else self.critic_model or self.critic,
            "policy": self.policy(stored),
            "limits": self.limits(stored),
        }

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


@dataclass(kw_only=True)
class AgentFlags(GateFlags):
    """The flags for all that `Agent` takes."""

    instructions: Annotated[str | None, _model("TEXT", Message("Added to the system prompt."))] = None
    temperature: Annotated[float | None, _model("N", Message("By default, the model's own."))] = None
    context: Annotated[int | None, _model("TOKENS", Message("The model's window."))] = None
    thinking: Annotated[bool | None, _model(None, Message("Whether a model that can think does so."))] = None
    mode: Annotated[
        ModeName | None, _mode("MODE", Message("codeact, react, plan, replan, reflect or auto."))
    ] = None
    planner: Annotated[str | None, _mode("NAME", Message("Another model to make the plan."))] = None
    attempts: Annotated[
        int | None,
        _mode(
            "N", Message("The most attempts; they stop when two agree. 3 in chat and on the page, else 1.")
        ),
    ] = None
    second_model: Annotated[
        str | None, _mode("NAME", Message("Another model for the attempts after the first."))
    ] = None
    approve_plan: Annotated[bool | None, _mode(None, Message("Ask before following a plan."))] = None
    run_all_steps: Annotated[bool | None, _mode(None, Message("In replan, never finish early."))] = None
    reflect_steps: Annotated[bool | None, _mode(None, Message("Review each step of a plan."))] = None
    verify: Annotated[bool | None, _mode(None, Message("Check the answer against what was observed."))] = None
    rounds: Annotated[int | None, _mode("N", Message("The most rounds of reflection."))] = None
    criteria: Annotated[
        list[str] | None, _mode("TEXT", Message("What reflection judges by. Repeatable."))
    ] = None
    steps: Annotated[int | None, _budget("N", Message("The most questions to the model."))] = None
    seconds: Annotated[
        float | None, _budget("N", Message("The most time, not counting waits for people."))
    ] = None
    tokens: Annotated[int | None, _budget("N", Message("The most tokens."))] = None

    def attempts_for_people(self) -> int:
        """The attempts where a person reads the first answer while it is checked."""
        from codeact.settings import Settings

        return self.attempts or Settings().attempts or _ATTEMPTS_FOR_PEOPLE

    def budget(self, stored: "SessionConfig | None" = None) -> "Budget | None":
        """The budget that the flags give, if they give any of it."""
        from codeact.models.usage import Budget

        return _over(Budget, self._given("steps", "seconds", "tokens"), stored.budget if stored else None)

    def _keywords(self, stored: "SessionConfig | None") -> dict[str, Any]:
        return {
            **super()._keywords(stored),
            **self._given("instructions", "temperature", "context", "thinking", "mode", "planner", "rounds"),
            **self._given(
                "approve_plan", "run_all_steps", "reflect_steps", "verify", "attempts", "second_model"
            ),
            "criteria": self.criteria or None,
            "budget": self.budget(stored),
        }


def _named_url(given: str) -> tuple[str, str]:
    """A bare URL is named after its database."""
    name, _, url = given.partition("=")
    return (name, url) if url and "://" not in name else (given.partition("?")[0].rpartition("/")[2], given)


def _words(given: list[str] | None) -> list[str]:
    return " ".join(given or ()).replace(",", " ").split()


def _over(kind: Callable[..., T], given: dict[str, Any], stored: Any) -> T | None:
    """The flags, over what the session has stored or else over the settings. `None` if none was given."""
    from codeact.settings import Settings

    if not given:
        return None
    known = stored or Settings()
    names = getattr(kind, "model_fields")  # noqa: B009
    return kind(**{name: value for name, value in known if name in names and (stored or value)} | given)


def with_flags(command: Callable[..., T]) -> Callable[..., T]:
    """Show typer each field of a dataclass parameter as a flag, and hand the command the dataclass."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in parameters.items() if is_dataclass(p.annotation)}
    own = [p.replace(kind=p.KEYWORD_ONLY) for name, p in parameters.items() if name not in groups]
    flat = own + [p for group in groups.values() for p in inspect.signature(group).parameters.values()]

    @functools.wraps(command)
    def gathered(**given: Any) -> T:
        made = {
            name: group(**{field.name: given.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        return command(**given, **made)

    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathered
