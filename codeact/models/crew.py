"""The models of a session."""

from collections.abc import Mapping
from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel

from codeact.models.model import Model
from codeact.session.config import OWN_MODEL, Setup


@dataclass
class Crew:
    """`critic` is the gate's. `missing` names the models that were objects in another program."""

    model: Model
    critic: Model | None
    planner: Model
    missing: list[str]

    @classmethod
    def of(cls, setup: Setup, objects: Mapping[str, BaseChatModel], base_url: str | None = None) -> "Crew":
        """`objects` holds the chat models that were given as such, by role."""
        missing = []

        def hire(role: str) -> Model | None:
            name = getattr(setup, role)
            if name == OWN_MODEL and role not in objects:
                missing.append(role)
            elif isinstance(name, str):
                spec = objects[role] if name == OWN_MODEL else name
                return Model(spec, temperature=setup.temperature, base_url=base_url, context=setup.context)
            return None

        model = hire("model") or Model()
        critic = (None if missing else model) if setup.critic is True else hire("critic")
        return cls(model, critic, hire("planner") or model, missing)
