"""The agent asks for a number that only you know. The program ends, and a second run continues the task.

python examples/stock_keeping.py
python examples/stock_keeping.py SESSION ANSWER
"""

import sys

from codeact import Agent

TASK = "We want 500 boxes of paper in stock. How many must we order?"


def main(session_id=None, answer=None, model=None):
    agent = Agent(
        model, mode="react", instructions="Only the user knows the present stock. Call ask_user for it."
    )
    if session_id is None:
        result = agent.run(TASK)
    else:
        with agent.open(session_id) as session:
            result = session.respond(session.pending.id, answer) if session.pending else session.wait()
    if result.pending:
        print(result.pending.question or result.pending)
        print(f"To answer: python examples/stock_keeping.py {result.session_id} ANSWER")
    else:
        print(result.answer or f"Stopped: {result.stop_reason}")
    return result


if __name__ == "__main__":
    main(*sys.argv[1:3])
