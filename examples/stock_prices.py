"""Compare two stocks with a tool that runs on this computer, in three modes.

python examples/stock_prices.py [MODE ...]
"""

import sys

from codeact import Agent

PRICES = {"ACME": 184.25, "GLOBEX": 171.5}
TASK = "Which closed higher, ACME or GLOBEX, and by how much?"


def closing_price(symbol: str) -> float:
    """The last closing price of a stock."""
    if symbol.upper() not in PRICES:
        raise ValueError(f"The known symbols are {' and '.join(PRICES)}.")
    return PRICES[symbol.upper()]


def main(modes=("react", "plan", "codeact"), model=None):
    for mode in modes:
        result = Agent(model, mode=mode, tools=[closing_price]).run(TASK)
        print(f"{mode} ({result.stop_reason or result.status}, {len(result.cells)} cells): {result.answer}")


if __name__ == "__main__":
    main(sys.argv[1:] or ("react", "plan", "codeact"))
