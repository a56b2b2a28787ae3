"""Add a company's own check of answers: every amount must name its currency.

Run `python examples/company_check.py`. The model is CODEACT_MODEL, or the default.
"""

import re
from pathlib import Path

from codeact import Agent, Extension, SendBack, TaskView

SALES = Path(__file__).with_name("sales.csv")


class CurrencyCheck(Extension):
    def brief(self, task: TaskView) -> str:
        return "All amounts are in EUR."

    def before_answer(self, task: TaskView, answer: str) -> SendBack | None:
        if re.search(r"\d\.\d", answer) and not re.search("EUR|€", answer):
            return SendBack(reason="Company policy: write EUR after each amount.")
        return None


def main(model=None) -> None:
    agent = Agent(model, extensions=[CurrencyCheck()])
    result = agent.run("What is the total amount?", files=[SALES])
    print(result.answer or f"Stopped: {result.stop_reason}")


if __name__ == "__main__":
    main()
