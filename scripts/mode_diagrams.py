"""Redraw the diagrams in docs/modes.md from the modes' graphs."""

import re
from pathlib import Path

from codeact.modes.graphs import builder

PAGE = Path(__file__).parents[1] / "docs" / "modes.md"
_DIAGRAM = re.compile(r"(<!-- graph: (\w+) -->\n)(?:```mermaid\n.*?```\n)?", re.S)
_ENDS = {"__start__": "task([task])", "__end__": "answer([answer])"}


def diagram(mode):
    edges = builder(mode).compile().get_graph().edges
    lines = [
        f"  {_ENDS.get(edge.source, edge.source)} {'-.->' if edge.conditional else '-->'} "
        f"{_ENDS.get(edge.target, edge.target)}\n"
        for edge in sorted(edges, key=lambda edge: (edge.source, edge.target))
    ]
    return f"```mermaid\nflowchart LR\n{''.join(lines)}```\n"


def refreshed(page):
    return _DIAGRAM.sub(lambda found: found[1] + diagram(found[2]), page)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
