"""Sets a session's variables from JSON data. A recipe records them as its parameters."""

import json
import secrets
from collections.abc import Callable, Mapping

from pydantic import JsonValue

from codeact.analyst.recipes.recipe import parameters_code
from codeact.errors import SandboxError
from codeact.messages import Message
from codeact.store.states import Loading
from codeact.workspace.workspace import Workspace


def define(
    workspace: Workspace,
    variables: Mapping[str, JsonValue],
    seed: int | None,
    on_commit: Callable[[], object] = lambda: None,
) -> None:
    """Set the variables, and seed the random generators. `on_commit` is called in the same transaction."""
    sandbox = workspace.sandbox_for_cell()
    if not sandbox.inspect("define", workspace.spec.limits.timeout, variables=variables, seed=seed):
        raise SandboxError(
            Message("The sandbox could not take the variables. Raise its memory, or use a file.")
        )
    values = json.loads(json.dumps(variables))
    with workspace.moving_to(workspace.keep_variables(sandbox.snapshot())):
        defined = Loading(
            code=parameters_code(values), step=workspace.state.step, parameters=values, seed=seed
        )
        workspace.log.append(f"defined {secrets.token_hex(6)}", "loading", defined)
        on_commit()
