"""Ask for a change to a file, and approve or reject the code that would make it.

Run `python examples/approve.py`. The model is CODEACT_MODEL, or the default. It works on a copy of sales.csv.
"""

from pathlib import Path

from codeact import Agent

SALES = Path(__file__).with_name("sales.csv")
TASK = "Sort the rows by amount, largest first, and overwrite 'sales.csv' with them (index=False)."


def approved() -> bool:
    try:
        return input("Approve? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


with Agent().session(files=[SALES]) as session:
    result = session.run(TASK)
    while request := result.pending:
        print(request)
        if "approve" in request.answers and approved():
            result = session.approve(request.id)
        else:
            result = session.reject(request.id, "Leave the file as it is.")
    print(result.answer or f"Stopped: {result.stop_reason}")
    print("The copy of sales.csv", "changed." if "sales.csv" in result.files else "is unchanged.")
