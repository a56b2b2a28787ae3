"""A session as the executor of a smolagents `CodeAgent`."""

import inspect
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from codeact.agent import Agent
from codeact.errors import CodeActError
from codeact.extras import needs_extra
from codeact.integrations.cells import failed
from codeact.integrations.crossing import FINAL_ANSWER, Packed, final_arguments, pack
from codeact.integrations.runner import WAIT_SECONDS, Runner, check_wait
from codeact.runtime.cell import output_text
from codeact.runtime.host_tools import Delivery
from codeact.runtime.outputs import clip
from codeact.runtime.paths import INTERNAL
from codeact.runtime.sources import PathLike, Paths
from codeact.session.session import Session
from codeact.store.outcomes import Outcome
from codeact.text import fenced

with needs_extra("smolagents", "The smolagents executor"):
    from smolagents.local_python_executor import CodeOutput, PythonExecutor

__all__ = ["SandboxExecutor", "StepFailed"]

_LOG_CHARACTERS = 50_000


class StepFailed(CodeActError):
    """A step's code raised or was refused. smolagents shows the message to its model."""


class SandboxExecutor(PythonExecutor):  # type: ignore[misc]
    """Each step is a cell of one session. The agent's tools stay on the host, and cells call them there.

    `options` go to `Agent`; there is no critic unless they name one. A request waits `wait` seconds in the inbox.
    """

    def __init__(
        self,
        files: Paths = (),
        folder: PathLike | None = None,
        mounts: Mapping[str, PathLike] | None = None,
        *,
        wait: float | None = WAIT_SECONDS,
        **options: Any,
    ) -> None:
        self._places, self._wait = (files, folder, mounts), check_wait(wait)
        self._own_tools = list(options.pop("tools", ()))
        self._options = {"critic": "model" in options, **options}
        self._tools: dict[str, Any] = {}
        self._runner: Runner | None = None
        self._open = False
        self._unsent: dict[str, Packed] = {}
        #: smolagents looks here for what a failed step printed.
        self.state = {"_print_outputs": ""}

    @property
    def session(self) -> Session:
        """It starts on first use. After `cleanup`, this is the closed session, whose files can still be read."""
        return (self._runner or self._running()).session

    def send_tools(self, tools: dict[str, Any]) -> None:
        if _shapes(tools) != _shapes(self._tools):
            # A container learns of its tools as it starts.
            self.cleanup()
        self._tools = dict(tools)
        self._prepare()

    def send_variables(self, variables: dict[str, Any]) -> None:
        self._unsent |= {name: pack(name, value) for name, value in variables.items()}

    def __call__(self, code_action: str) -> CodeOutput:
        self.state["_print_outputs"] = ""
        self._prepare()
        outcome = self._running().run(code_action)
        self.state["_print_outputs"] = logs = _logs(outcome)
        if not outcome.cell or failed(outcome):
            raise StepFailed(_failure(outcome))
        if (arguments := final_arguments(outcome.cell)) is None:
            return CodeOutput(outcome.cell.value, logs, is_final_answer=False)
        finish = self._tools.get("final_answer", lambda answer: answer)
        return CodeOutput(finish(*arguments[0], **arguments[1]), logs, is_final_answer=True)

    def cleanup(self) -> None:
        """End the container. A later run goes on with the stored session."""
        if self._runner:
            self._runner.session.close()
        self._open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.cleanup()

    def _running(self) -> Runner:
        if self._runner and self._open:
            return self._runner
        theirs = [self._host_tool(name) for name in self._tools if name != "final_answer"]
        agent = Agent(tools=[*self._own_tools, *theirs, self._codeact_variable], **self._options)
        session = agent.open(self._runner.session.id) if self._runner else agent.session(*self._places)
        # smolagents would take an interrupt for a step's error.
        self._runner, self._open = Runner(session, self._wait, interrupts=False), True
        return self._runner

    def _prepare(self) -> None:
        runner = self._running()
        cells = [] if "final_answer" in runner.session.variables else [FINAL_ANSWER]
        for name, packed in self._unsent.items():
            cells.append(packed.reader.format(name=name, path=f"_codeact_variable({name!r})"))
        if cells and failed(outcome := runner.run("\n".join(cells))):
            raise StepFailed(f"The sandbox could not be given its variables. {_failure(outcome)}")
        self._unsent.clear()

    def _codeact_variable(self, name: str) -> Delivery:
        scratch, path = tempfile.TemporaryDirectory(), f"{INTERNAL}/variables/{name}"
        (source := Path(scratch.name, "value")).write_bytes(self._unsent[name].data)
        return Delivery(f"/workspace/{path}", {path: source}, scratch.cleanup)

    def _host_tool(self, name: str) -> Callable[..., Any]:
        def call(**arguments: Any) -> Any:
            if name not in self._tools:
                raise NameError(f"the agent no longer has the tool {name}")
            return self._tools[name](**arguments)

        tool, kind = self._tools[name], inspect.Parameter.POSITIONAL_OR_KEYWORD
        call.__name__, call.__doc__ = name, tool.description
        # What a call leaves out is not passed on, so the tool's own defaults and complaints apply.
        signature = inspect.Signature([inspect.Parameter(p, kind, default=None) for p in _parameters(tool)])
        vars(call).update(__signature__=signature, always_asks=getattr(tool, "always_asks", False))
        return call


def _parameters(tool: Any) -> list[str]:
    """In the order in which the tool takes them by position."""
    own = inspect.signature(tool.forward).parameters if hasattr(tool, "forward") else ()
    return list(dict.fromkeys([*(name for name in own if name in tool.inputs), *tool.inputs]))


def _shapes(tools: Mapping[str, Any]) -> dict[str, object]:
    return {
        name: (_parameters(tool), getattr(tool, "always_asks", False))
        for name, tool in tools.items()
        if name != "final_answer"
    }


def _logs(outcome: Outcome) -> str:
    outputs = outcome.cell.outputs if outcome.cell else []
    printed = "".join(output_text(o) for o in outputs if o["output_type"] in ("stream", "display_data"))
    edit = [f"The user edited your code to:\n{fenced(outcome.code, 'python')}"] if outcome.edited else []
    return "\n".join([*edit, clip(printed, _LOG_CHARACTERS), *outcome.notes])


def _failure(outcome: Outcome) -> str:
    if not (error := outcome.cell and outcome.cell.error):
        return f"The code did not run. {outcome.message}"
    raised = outcome.cell and outcome.cell.status == "error"
    return clip(error.traceback if raised else str(error), _LOG_CHARACTERS)
