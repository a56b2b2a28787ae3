"""smolagents' CodeAgent, with its default prompt, in its own Docker executor.

It is told the file's name and that it may import the image's libraries. When its steps run out it asks the
model for an answer once more, and that answer counts.
"""

import io
import socket
import tarfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ollama
import websocket
from smolagents import ChatMessage, CodeAgent, DockerExecutor, MessageRole, Model
from smolagents.monitoring import AgentLogger, LogLevel, TokenUsage

from benchmarks.evals.questions import OUTPUT_TOKENS, STEPS, TEMPERATURE, WINDOW, Contestant, Question
from benchmarks.evals.records import Attempt
from benchmarks.peers_image import ensure_peers_image
from codeact.errors import ModelError
from codeact.runtime.backends.docker.engine import client

IMPORTS = ["csv", "duckdb", "matplotlib", "numpy", "os", "pandas", "scipy", "sklearn", "statsmodels", "sympy"]
CELL_SECONDS = 120
CALL_SECONDS = 1800


class OllamaModel(Model):
    """Sends smolagents' messages to Ollama's own API, since the OpenAI one cannot set the window."""

    def __init__(self, name: str) -> None:
        super().__init__(model_id=name, flatten_messages_as_text=True)
        self.calls: list[dict] = []
        self.failure: Exception | None = None

    def generate(self, messages, stop_sequences=None, **_) -> ChatMessage:
        prepared = self._prepare_completion_kwargs(messages)["messages"]
        sent = [{"role": MessageRole(m["role"]).value, "content": m["content"]} for m in prepared]
        options = {"num_ctx": WINDOW, "num_predict": OUTPUT_TOKENS, "temperature": TEMPERATURE}
        if stop_sequences:
            options["stop"] = stop_sequences
        try:
            reply = ollama.Client(timeout=CALL_SECONDS).chat(self.model_id, sent, options=options)
        except Exception as error:
            self.failure = error
            raise
        usage = TokenUsage(input_tokens=reply.prompt_eval_count or 0, output_tokens=reply.eval_count or 0)
        self.calls.append({"type": "call", "messages": sent, "reply": reply.message.content, **usage.dict()})
        return ChatMessage(role=MessageRole.ASSISTANT, content=reply.message.content, token_usage=usage)


def prepare() -> None:
    ensure_peers_image()
    # smolagents' executor has no timeout of its own.
    websocket.setdefaulttimeout(CELL_SECONDS)


def attempt(question: Question, contestant: Contestant) -> Attempt:
    task, chat = question.task, OllamaModel(contestant.model)
    if question.file:
        task += f"\n\nThe data is in the file '{question.file.name}', in the working directory."
    with _executor(question.file) as executor:
        agent = CodeAgent([], chat, executor=executor, max_steps=STEPS, additional_authorized_imports=IMPORTS)
        try:
            result = agent.run(task, return_full_result=True)
        finally:
            # If its last call of the model failed, smolagents would return the error as the answer.
            if chat.failure:
                raise ModelError(f"Ollama failed: {chat.failure}. Run again to resume.")
    return Attempt(
        answer=None if result.output is None else str(result.output),
        status=result.state,
        prompt_tokens=sum(call["input_tokens"] for call in chat.calls),
        output_tokens=sum(call["output_tokens"] for call in chat.calls),
        transcript=chat.calls,
    )


@contextmanager
def _executor(file: Path | None) -> Iterator[DockerExecutor]:
    with ExitStack() as stack:
        # Without NAT, the executor's port can still be published, but the model's code cannot reach other machines.
        network = client().networks.create(
            f"codeact-peer-{uuid.uuid4().hex[:8]}",
            options={"com.docker.network.bridge.enable_ip_masquerade": "false"},
        )
        stack.callback(network.remove)
        executor = DockerExecutor(
            [],
            AgentLogger(LogLevel.ERROR),
            host="127.0.0.1",
            port=_free_port(),
            image_name=ensure_peers_image(),
            build_new_image=False,
            container_run_kwargs={
                "network": network.name,
                "working_dir": "/workspace",
                "mem_limit": "2g",
                "cap_drop": ["ALL"],
                "use_config_proxy": False,
            },
        )
        stack.callback(executor.cleanup)
        if file:
            executor.container.put_archive("/workspace", _archive(file))
        yield executor


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _archive(file: Path) -> bytes:
    buffer, data = io.BytesIO(), file.read_bytes()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        entry = tarfile.TarInfo(file.name)
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()
