"""Month end: check a ledger against PDF invoices and the bank's export, and correct it after one approval.

Run `python examples/month_end.py [FOLDER]`. It works on a copy of examples/month-end, which it leaves in FOLDER.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from codeact import Agent

# A small model does best with short steps that name the tables: df2 is the payments, and df4 the invoices.
TASKS = [
    "Make a DataFrame `invoices` from the columns 'Invoice No' and 'Total' of df4, renamed to 'Invoice' and "
    "'Billed'. Print it.",
    "Add the column 'Paid' to `invoices`: map 'Invoice' from 发票号 to 付款金额 of df2, with 0 for no payment. "
    "Print it.",
    "Correct ledger.xlsx with the rows of `invoices`.",
]


def main(folder=None, model=None):
    folder = shutil.copytree(
        Path(__file__).with_name("month-end"), folder or Path(tempfile.mkdtemp(), "books")
    )
    with Agent(model, critic=False).session(folder=folder) as session:
        for task in TASKS:
            result = session.run(task)
            while request := result.pending:
                print(request)
                if "approve" in request.answers and input("Approve? [y/N] ").strip().lower() == "y":
                    result = session.approve(request.id)
                else:
                    result = session.reject(request.id)
            print(result.answer or f"Stopped: {result.stop_reason}")
    print(f"The books are in {folder}")
    return Path(folder)


if __name__ == "__main__":
    main(*sys.argv[1:2])
