"""Scores texts by their embeddings, from a local ONNX model or from Ollama."""

import math
import operator
import sqlite3
import time
from array import array
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from gatepress import files
from gatepress.errors import Fault
from gatepress.net.api import Api, ApiError
from gatepress.process.stop import Stop
from gatepress.text.wording import sentence, shortened
from gatepress.workflow.model import Memory

DEFAULT_MODELS = {"embeddings": "Xenova/all-MiniLM-L6-v2", "ollama": "embeddinggemma"}
CACHE = Path(".gatepress/vectors.sqlite")
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TIMEOUT = 300.0
_BATCH = 32

Vectors = list[list[float]]


class _EmbedResponse(Struct):
    embeddings: Vectors


class Embedder:
    def __init__(self, setting: Memory, project: Path, stop: Stop) -> None:
        self.model = setting.model or DEFAULT_MODELS[setting.search]
        self.identity = (setting.search, setting.base_url, self.model)
        self.embed: Callable[[list[str]], Vectors] = (
            partial(_by_ollama, setting.base_url, self.model, stop)
            if setting.search == "ollama"
            else partial(_by_onnx_with_timeout, self.model, project, stop)
        )


def scores(query: str, texts: list[str], setting: Memory, project: Path, stop: Stop) -> list[float]:
    embedder = Embedder(setting, project, stop)
    model = embedder.model
    wanted, *others = _cached_vectors([query, *texts], embedder.identity, project, embedder.embed)
    if any(len(each) != len(wanted) for each in others):
        raise Fault(f"{model} has changed its vectors' size.", "Delete .gatepress/vectors.sqlite.")
    return [
        sum(map(operator.mul, wanted, each)) / (math.hypot(*wanted) * math.hypot(*each) or 1)
        for each in others
    ]


def _cached_vectors(
    texts: list[str], model: tuple[str, ...], project: Path, embed: Callable[[list[str]], Vectors]
) -> Vectors:
    """A run for which no rule has changed loads no model. Losing this cache costs only time."""
    file, keys = project / CACHE, {text: files.short_hash(*model, text) for text in texts}
    known: dict[str, list[float]] = {}
    with suppress(sqlite3.Error, ValueError, TypeError), closing(sqlite3.connect(file)) as database:
        wanted = set(keys.values())
        known = {
            key: list(array("f", blob))
            for key, blob in database.execute("SELECT * FROM vectors")
            if key in wanted
        }
    if new := [text for text, key in keys.items() if key not in known]:
        rows = [
            (keys[text], array("f", vector)) for text, vector in zip(new, embed(new), strict=True)
        ]
        known |= {key: list(vector) for key, vector in rows}
        try:
            files.make_ignored_folder(file.parent)
            with closing(sqlite3.connect(file)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors(key TEXT PRIMARY KEY, vector)")
                database.executemany(
                    "REPLACE INTO vectors VALUES (?, ?)",
                    [(key, vector.tobytes()) for key, vector in rows],
                )
        except (sqlite3.Error, OSError):
            with suppress(OSError):
                file.unlink()
    return [known[keys[text]] for text in texts]


def _by_ollama(base_url: str, model: str, stop: Stop, texts: list[str]) -> Vectors:
    api, vectors = Api(base_url, {}, time.monotonic() + _TIMEOUT, stop), []
    for at in range(0, len(texts), _BATCH):
        try:
            vectors += api.send(
                "POST",
                "/api/embed",
                _EmbedResponse,
                {"model": model, "input": texts[at : at + _BATCH]},
            ).embeddings
        except ApiError as error:
            raise Fault(
                error.message, f"Start Ollama at `base_url`, and run: ollama pull {model}"
            ) from None
    if len(vectors) != len(texts):
        raise Fault(
            f"Ollama gave {len(vectors)} vectors for {len(texts)} texts.",
            "Name an embedding model.",
        )
    return vectors


def _by_onnx_with_timeout(model: str, project: Path, stop: Stop, texts: list[str]) -> Vectors:
    try:
        return stop.call(partial(_by_onnx, model, project, texts), _TIMEOUT)
    except ImportError:
        raise Fault(
            "Search by meaning needs the `embeddings` extra.",
            "Run: pip install 'gatepress[embeddings]'",
        ) from None
    except Exception as error:  # The hub, the tokenizer and the runtime share no base class.
        raise Fault(
            sentence(
                f"The model {model} cannot be used: {shortened(str(error)) or type(error).__name__}"
            ),
            "Name a model or a folder that has tokenizer.json and onnx/model.onnx.",
        ) from None


def _by_onnx(model: str, project: Path, texts: list[str]) -> Vectors:
    import numpy
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(_model_file(model, project, ("tokenizer.json",))).compile()
    session = onnxruntime.InferenceSession(
        _model_file(model, project, _WEIGHTS), providers=["CPUExecutionProvider"]
    )
    vectors = []
    for text in texts:
        encoded = tokenizer.encode(text, padding=None, truncation=Truncation(max_length=256))
        given = {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }
        inputs = {
            each.name: numpy.array([given[each.name]], numpy.int64) for each in session.get_inputs()
        }
        vectors.append(session.run(None, inputs)[0][0].mean(axis=0).tolist())
    return vectors


def _model_file(model: str, project: Path, names: tuple[str, ...]) -> str:
    if (folder := project / Path(model).expanduser()).is_dir():
        return str(
            next((folder / name for name in names if (folder / name).exists()), folder / names[-1])
        )
    from huggingface_hub import hf_hub_download

    last_error: Exception = FileNotFoundError(names[0])
    for offline in (True, False):  # A run must not depend on the hub once the model is cached.
        for name in names:
            try:
                return str(hf_hub_download(model, name, local_files_only=offline))
            except Exception as error:
                last_error = error
    raise last_error
