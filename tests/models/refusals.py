"""What each service refuses, for the mock server. A function gives the service's reason, or None.

The services themselves were not called. Each rule names where it comes from.
"""

import json

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.mock_ollama import signature


def _unknown(body, parameters, *more):
    fields = sorted(body.keys() - {*parameters.__annotations__, *more})
    return fields and f"Unknown parameter: {fields[0]!r}."


def openai(path, body):
    """For a reasoning model."""
    # The types of OpenAI's own client list each endpoint's fields.
    parameters = ResponseCreateParamsStreaming if "responses" in path else CompletionCreateParamsStreaming
    if reason := _unknown(body, parameters):
        return reason
    # Its docstring there: "not compatible with o-series models".
    if "max_tokens" in body:
        return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    # langchain-openai's profiles have `temperature: False` for these models.
    if body.get("temperature", 1) != 1:
        return "Unsupported value: 'temperature'. Only the default (1) value is supported."
    return None


def deepseek(path, body):
    # github.com/llm-exe/llm-exe/issues/662
    form = body.get("response_format", {}).get("type")
    if form == "json_schema":
        return "This response_format type is unavailable now"
    # github.com/browserbase/stagehand/issues/1204
    if form == "json_object" and "json" not in json.dumps(body["messages"]).lower():
        return "Prompt must contain the word 'json' in some form"
    # api-docs.deepseek.com/guides/thinking_mode, as github.com/qwersyk/Newelle/issues/404 quotes it
    thinks = body.get("thinking", {}).get("type") != "disabled"
    if thinks and any(
        turn.get("tool_calls") and "reasoning_content" not in turn for turn in body["messages"]
    ):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    return None


def tongyi(path, body):
    # github.com/langchain4j/langchain4j/issues/3974
    if body.get("enable_thinking") is not False and not body.get("stream"):
        return "parameter.enable_thinking must be set to false for non-streaming calls"
    # github.com/QwenLM/Qwen-Agent/issues/941
    if body.get("enable_thinking") and not body.get("thinking_budget"):
        return "The thinking_budget parameter must be a positive integer"
    return None


def anthropic(path, body):
    # The types of Anthropic's own client list the fields, and give the limits of the budget.
    if reason := _unknown(body, MessageCreateParamsStreaming):
        return reason
    thinking = body.get("thinking", {"type": "disabled"})
    if not 1024 <= thinking.get("budget_tokens", 1024) < body["max_tokens"]:
        return "`max_tokens` must be greater than `thinking.budget_tokens`, which must be at least 1024."
    # langchain-anthropic's profile of this model has `temperature: False`.
    if "sonnet-5" in body["model"] and "temperature" in body:
        return "`temperature` is not supported for this model."
    # github.com/pydantic/pydantic-ai/issues/2040
    calls = [turn["content"] for turn in body["messages"] if '"tool_use"' in json.dumps(turn["content"])]
    if thinking["type"] != "disabled" and calls:
        first = calls[-1][0]
        if first["type"] != "thinking" or first["signature"] != signature(first["thinking"]):
            return f"Expected `thinking` or `redacted_thinking`, but found `{first['type']}`."
    return None


def ollama_without_thinking(path, body):
    # ChatHandler in Ollama's server/routes.go
    return body.get("think") and f"{body['model']!r} does not support thinking"
