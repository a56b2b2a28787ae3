"""Write a Docker command in reflect mode. The model reviews the shell command, but never runs it."""

from codeact import Agent

TASK = "Give one docker command that serves the folder ./site with nginx on port 8080."
CRITERIA = ["mounts are read-only", "the image has a pinned version", "it works in any POSIX shell"]


def main(model=None):
    result = Agent(model, mode="reflect", criteria=CRITERIA).run(TASK)
    print(result.answer)
    print(result.details or f"{result.status}: {result.stop_reason or result.pending}")


if __name__ == "__main__":
    main()
