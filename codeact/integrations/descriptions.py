"""What another agent's model is told of the kernel."""

from codeact.session.session import Session
from codeact.text import listed


def describe_kernel(session: Session) -> str:
    parts = [
        "Run Python in a sandboxed Jupyter kernel, with pandas and matplotlib. Variables and files last from "
        "call to call. Print what you need to see. Risky code, and changes to the user's files, need their approval."
    ]
    if inputs := session.inputs:
        parts.append(f"The user's files: {listed(inputs, 30)}")
    if tools := session.tools:
        parts += ["These functions are already defined:", *(tool.describe() for tool in tools)]
    return "\n".join(parts)
