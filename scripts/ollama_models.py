"""Put a model into an Ollama server. This uses HTTP, so the server may be in a container or on another machine."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

import httpx

from codeact.errors import ModelError
from scripts.ollama_server import cache, client, say

SMALL_MODELS = {
    f"smollm2:{size.lower()}": f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("1.7B", "360M", "135M")
}
FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
TEMPLATE = """{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
# The chat template and stop token for each GGUF architecture. None supports tools. SmolLM3's turns thinking off.
GGUF_TEMPLATES = {
    "granite": (
        "{{- range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}<|end_of_text|>\n"
        "{{ end }}<|start_of_role|>assistant<|end_of_role|>",
        "<|end_of_text|>",
    ),
    "smollm3": (f"{TEMPLATE}<think>\n\n</think>\n", "<|im_end|>"),
}
SILENCE_SECONDS = 600
# Ollama recognises a few pre-tokenizer patterns, but not SmolLM2's. Its default pattern splits the space off " ="
# and " (", which makes the model add a space whenever it copies code or a column's name. So we use Qwen2's pattern,
# which is almost the same as SmolLM2's except for line breaks.
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def has_model(url: str, name: str) -> bool:
    with client(url, 60) as http:
        return http.post("/api/show", json={"model": name}).is_success


def pull(url: str, name: str) -> None:
    say(f"Pulling {name}.")
    _follow(url, "/api/pull", {"model": name})


def import_small_model(url: str, name: str) -> None:
    """Download one of `SMALL_MODELS` from Hugging Face. Only Ollama's quantised copy is kept."""
    say(f"Importing {SMALL_MODELS[name]} from Hugging Face as {name}. This happens once.")
    with tempfile.TemporaryDirectory(dir=cache(), prefix="download-") as folder:
        paths = {file: _download(SMALL_MODELS[name], file, folder) for file in FILES}
        _name_the_splitting(paths["tokenizer.json"])
        digests = {file: _upload(url, path) for file, path in paths.items()}
    recipe = {"files": digests, "template": TEMPLATE, "parameters": {"stop": ["<|im_end|>"]}}
    _follow(url, "/api/create", {"model": name, "quantize": "q8_0", **recipe})


def import_gguf(url: str, path: Path, name: str) -> None:
    """Import a GGUF file. Unless its architecture is in `GGUF_TEMPLATES`, Ollama chooses the chat template."""
    say(f"Importing {path} as {name}. This happens once.")
    request: dict[str, Any] = {"model": name, "files": {path.name: _upload(url, path)}}
    _follow(url, "/api/create", request)
    with client(url, SILENCE_SECONDS) as http:
        family = http.post("/api/show", json={"model": name}).json().get("details", {}).get("family")
    if family in GGUF_TEMPLATES:
        template, stop = GGUF_TEMPLATES[family]
        _follow(url, "/api/create", {**request, "template": template, "parameters": {"stop": [stop]}})


def _download(repository: str, file: str, folder: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, local_dir=folder))
    except Exception as error:
        raise ModelError(
            f"Cannot download {repository} ({type(error).__name__}). "
            "Check the network, or set HF_ENDPOINT to a mirror of Hugging Face."
        ) from None


def _name_the_splitting(path: Path) -> None:
    steps = {"type": "Sequence", "pretokenizers": [{"type": "Split", "pattern": {"Regex": WORDS}}]}
    path.write_text(json.dumps({**json.loads(path.read_bytes()), "pre_tokenizer": steps}))


def _upload(url: str, path: Path) -> str:
    with path.open("rb") as file, client(url, SILENCE_SECONDS) as http:
        digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        file.seek(0)
        if not http.head(f"/api/blobs/{digest}").is_success:
            http.post(f"/api/blobs/{digest}", content=file).raise_for_status()
    return digest


def _follow(url: str, path: str, request: dict[str, Any]) -> None:
    """Make a request whose progress Ollama streams, and show each tenth of a large download."""
    tenths = 0
    try:
        with client(url, SILENCE_SECONDS) as http, http.stream("POST", path, json=request) as response:
            for update in map(json.loads, response.iter_lines()):
                if "error" in update:
                    raise ModelError(update["error"])
                if update.get("status") == "success":
                    return
                total = update.get("total", 0)
                if total > 10**8 and (reached := 10 * update.get("completed", 0) // total) > tenths:
                    tenths = reached
                    say(f"  {tenths}0% of {total / 10**9:.1f} GB")
    except (httpx.HTTPError, ValueError) as error:
        raise ModelError(f"Ollama broke off: {error}") from None
    raise ModelError("Ollama broke off before it had finished.")
