"""The four workflow patterns. A step is a function, a model, an agent or a session."""

from codeact import Agent
from codeact.patterns import Evaluation, chain, check, fan_out, forked, prompt, refine, route
from codeact.settings import Settings

REVIEW = "The kettle boils fast, but its lid broke after a week and I want my money back."


def short_enough(slogan):
    words = len(slogan.split())
    return Evaluation(passed=words <= 6, score=min(1, 6 / words), feedback="Use at most six words.")


def main(model=None):
    model = model or Settings().model

    summarise = prompt(model, "Say in five words which part broke: {input}")
    chained = chain([summarise, check(lambda text: len(text) < 200, "too long"), str.upper], REVIEW)
    print("chain:", chained.stopped or chained.value)

    desks = {name: (lambda _, name=name: f"sent to {name}") for name in ("refunds", "delivery", "other")}
    routed = route(desks, REVIEW, rules={"delivery": r"parcel|courier"}, model=model, fallback="other")
    print(f"route: {routed.value}, by {routed.by}")

    with Agent(model).session() as session:
        session.execute("ratings = [5, 4, 1, 5, 2]")
        branches = [
            prompt(forked(session), f"Compute the {what} of `ratings`.") for what in ("mean", "median")
        ]
        fanned = fan_out(branches, concurrency=1)
    print("fan_out:", [branch.error or branch.value for branch in fanned.branches])

    refined = refine(model, short_enough, "Write a slogan for a kettle. Reply with only the slogan.")
    print(f"refine: {refined.value} (attempts: {len(refined.history)})")


if __name__ == "__main__":
    main()
