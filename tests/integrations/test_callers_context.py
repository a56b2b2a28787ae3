"""The caller's context variables, callbacks and config reach the models and the host tools."""

import asyncio
from contextvars import ContextVar

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from codeact import Job, Policy, run_batch
from codeact.patterns import fan_out
from tests.scripting import DELETE, SALES, files_holding, last_heard, py, scripted, verdict

USER = ContextVar("user", default="nobody")
TASK = {"messages": ["Go"]}
THREAD = {"configurable": {"thread_id": "one"}}


class Replies(BaseCallbackHandler):
    def __init__(self):
        self.texts, self.tags = [], []

    def on_llm_end(self, response, *, tags, **_):
        self.texts.append(response.generations[0][0].text)
        self.tags.append(tags)


def whoami() -> str:
    """The user's name."""
    return USER.get()


def inside(node):
    graph = StateGraph(MessagesState).add_node("analyst", node).add_edge(START, "analyst")
    return graph.compile(checkpointer=InMemorySaver())


def streamed(agent):
    with agent.session() as session:
        list(session.stream("Go"))


WAYS = {
    "run": lambda agent: agent.run("Go"),
    "arun": lambda agent: asyncio.run(agent.arun("Go")),
    "stream": streamed,
    "graph": lambda agent: agent.graph.invoke(TASK),
    "node": lambda agent: asyncio.run(inside(agent.graph).ainvoke(TASK, THREAD)),
    "pattern": lambda agent: fan_out([agent], "Go"),
    "batch": lambda agent: list(run_batch([Job(task="Go")], agent=agent, workers=1, progress=False)),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_tool_has_the_callers_variables_and_callbacks_see_the_model(way):
    agent, model = scripted(py("print(whoami())"), "Done.", tools=[whoami])
    replies = Replies()

    def caller(_):
        USER.set("finance")
        WAYS[way](agent)

    RunnableLambda(caller).invoke(None, {"callbacks": [replies], "tags": ["monthly"]})
    assert "finance" in last_heard(model)
    assert replies.texts == [py("print(whoami())"), "Done."]
    assert all("monthly" in tags for tags in replies.tags)


def test_callbacks_see_the_critic_and_the_messages_stream_has_only_the_answer(tmp_path):
    (sales := tmp_path / "sales.csv").write_bytes(SALES)
    agent, _ = scripted(py(DELETE), verdict("safe"), "Kept.", critic=True)
    replies = Replies()
    config = {**THREAD, "callbacks": [replies]}
    options = {"stream_mode": "messages", "subgraphs": True}
    assert not list(agent.graph.stream({**TASK, "files": [str(sales)]}, config, **options))
    agent.reject(agent.approvals()[0].id)
    assert [message.text for _, (message, _) in agent.graph.stream(None, config, **options)] == ["Kept."]
    assert replies.texts == [py(DELETE), verdict("safe"), "Kept."]


def test_a_langchain_tool_has_the_callers_config_and_the_store_does_not(home):
    @tool
    def key_length(config: RunnableConfig) -> int:
        """The length of the key."""
        return len(config["configurable"]["key"])

    agent, model = scripted(py("print(key_length() * 111)"), "Done.", tools=[key_length])
    RunnableLambda(agent.run).invoke("Go", {"configurable": {"key": "zebra"}})
    assert "555" in last_heard(model)
    assert files_holding(home, "zebra") == []


def test_a_task_in_the_callers_node_is_no_part_of_their_graph():
    agent, _ = scripted(py("1"), "Done.", policy=Policy(ask="always", rehearse=False))
    graph = inside(lambda state: {"messages": [agent.run("Go").status]})
    assert graph.invoke(TASK, THREAD)["messages"][-1].text == "waiting"
    assert {saved.config["configurable"]["checkpoint_ns"] for saved in graph.checkpointer.list(None)} == {""}
    (request,) = agent.approvals()
    with agent.open(request.session_id) as session:
        assert session.approve(request.id).answer == "Done."


def test_a_tool_that_runs_a_graph_starts_it_afresh_after_a_resume():
    echo = StateGraph(MessagesState).add_node("echo", lambda state: None).add_edge(START, "echo").compile()

    def repeat(word: str) -> str:
        """The word again."""
        return echo.invoke({"messages": [word]})["messages"][-1].text

    code = "print(repeat('first'), ask_user('Go on?'), repeat('second'))"
    agent, model = scripted(py(code), "Done.", tools=[repeat])
    agent.graph.invoke(TASK, THREAD)
    agent.graph.invoke(Command(resume={"decisions": [{"type": "respond", "message": "yes"}]}), THREAD)
    assert "first yes second" in last_heard(model)
