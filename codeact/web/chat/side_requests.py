"""Recognises the requests that a chat client makes for its own use, such as for a title.

Such requests go to the model without a sandbox, so only a client's exact template counts. A message that merely
resembles a template is treated as a question.
"""

import re

_OPEN_WEBUI_TASK = re.compile(
    r"### Task:\n(Generate a concise(, 3-5 word)? title (with an emoji )?summarizing the chat history"
    r"|Generate 1-3 broad tags categorizing"
    r"|Generate a detailed prompt for a[mn] image generation task"
    r"|Suggest 3-5 relevant follow-up questions|Predict 3-5 useful messages"
    r"|Analyze the chat history to determine the necessity of generating search queries"
    r"|You are an autocompletion system"
    r"|Summarize the conversation history that will be compacted)"
)
_OPEN_WEBUI_HISTORY = re.compile(r"^(### Chat History:|<chat_history>|### Messages Being Compacted:)", re.M)
_OPEN_WEBUI_EMOJI = "Your task is to reflect the speaker's likely facial expression through a fitting emoji."
_OPEN_WEBUI_TOOLS = "\nYour task is to choose and return the correct tool(s) from the list of available tools"
_LIBRECHAT_TITLE = re.compile(
    r"(Provide|Please generate) a concise, 5-word-or-less title for the conversation, using "
    r"|Analyze this conversation and provide:\n1\. The detected language of the conversation\n2\. A concise title"
)
_LIBRECHAT_HISTORY = re.compile(r"^ *(\|\|>)?(User|Conversation):", re.M)
_CHERRY_STUDIO_TITLE = re.compile(
    r"Summarize the conversation into a title in .{1,40} within \d+ (words|characters)"
    r"|总结给出的会话，将其总结为语言为.{1,40}字内标题"
)


def is_side_request(system: str, user: str) -> bool:
    """Whether a system prompt and a lone user message, either of which may be empty, are a client's template."""
    last = user or system
    return bool(
        (_OPEN_WEBUI_TASK.match(user) and _OPEN_WEBUI_HISTORY.search(user))
        or user.startswith(_OPEN_WEBUI_EMOJI)
        or (_OPEN_WEBUI_TOOLS in system and user.startswith(("History:\n", "Query: ")))
        or (_LIBRECHAT_TITLE.match(last) and _LIBRECHAT_HISTORY.search(last))
        or _CHERRY_STUDIO_TITLE.match(system)
    )
