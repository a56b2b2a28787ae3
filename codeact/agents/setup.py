"""How a session is set up. This is stored with it; keys never are."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from codeact.agents.budget import Budget
from codeact.container.limits import Limits
from codeact.guard.policy import Policy
from codeact.values import Options

Mode = Literal["codeact", "react", "plan", "replan", "reflect", "auto"]

#: Stands for a model that was given as an object, which only the program that made it can give again.
OWN_MODEL = "<object>"


class Setup(Options):
    """Models are named as `Agent` takes them. `tools` maps each name to how it is loaded, if it can be."""

    model: str
    critic: bool | str = True
    planner: str | None = None
    base_url: str | None = None
    temperature: float | None = None
    context: int | None = None
    instructions: str = ""
    mode: Mode = "codeact"
    policy: Policy = Policy()
    budget: Budget = Budget()
    limits: Limits = Limits()
    image: str | None = None
    tools: dict[str, str | None] = {}
    folder: Path | None = None
    mounts: dict[str, Path] = {}
    approve_plan: bool = False
    run_all_steps: bool = False
    reflect_steps: bool = False
    verify: bool = False
    rounds: int = Field(3, ge=1)
    criteria: str | tuple[str, ...] | None = None
