"""Runs an embedding model on this machine: by ONNX Runtime, or by CTranslate2 for safetensors."""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

DEFAULT = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
_ONNX = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_SAFETENSORS = "model.safetensors"
_MOST_TOKENS = 256
_BATCH = 16

Embed = Callable[[list[str]], list[list[float]]]


@lru_cache(maxsize=2)  # A chat embeds in every turn.
def load(model: str, project: Path) -> Embed:
    """`model` is a folder, or a name on Hugging Face."""
    import onnxruntime  # noqa: F401  # Without the extra, nothing is to be downloaded.

    # The default is run as it was measured, whatever other forms the hub has of it.
    weights = _file(model, project, *(() if model == DEFAULT else _ONNX), _SAFETENSORS)
    if weights.name == _SAFETENSORS:
        return _by_ctranslate2(weights, lambda name: _file(model, project, name))
    return _by_onnx(weights, _tokenizer(_file(model, project, "tokenizer.json"), _MOST_TOKENS))


def _by_onnx(weights: Path, encode: Callable[[str], Any]) -> Embed:
    import numpy
    import onnxruntime

    session = onnxruntime.InferenceSession(str(weights), providers=["CPUExecutionProvider"])

    def vector(encoded: Any) -> Any:
        given = {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }
        inputs = {
            each.name: numpy.array([given[each.name]], numpy.int64) for each in session.get_inputs()
        }
        return session.run(None, inputs)[0][0].mean(axis=0).tolist()

    return lambda texts: [vector(encode(text)) for text in texts]


def _by_ctranslate2(weights: Path, file: Callable[[str], Path]) -> Embed:
    import ctranslate2
    import numpy

    from gatepress.memory.conversion import converted

    config, pooling, limits = (
        json.loads(file(name).read_bytes())
        for name in ("config.json", "1_Pooling/config.json", "sentence_bert_config.json")
    )
    encode = _tokenizer(file("tokenizer.json"), min(limits["max_seq_length"], _MOST_TOKENS))
    # Its threads spin while they wait for each other, which is far slower on a busy machine.
    encoder = ctranslate2.Encoder(
        str(converted(weights, config)), compute_type="auto", intra_threads=1
    )
    pooled = 1 if pooling.get("pooling_mode_cls_token") else None

    def embed(texts: list[str]) -> list[list[float]]:
        vectors = []
        for at in range(0, len(texts), _BATCH):
            batch = [list(encode(text).ids) for text in texts[at : at + _BATCH]]
            states = numpy.array(encoder.forward_batch(batch).last_hidden_state)
            vectors += [
                padded[: pooled or len(ids)].mean(axis=0).tolist()
                for ids, padded in zip(batch, states, strict=True)
            ]
        return vectors

    return embed


def _tokenizer(file: Path, most: int) -> Callable[[str], Any]:
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(str(file)).compile()
    return lambda text: tokenizer.encode(text, padding=None, truncation=Truncation(max_length=most))


def _file(model: str, project: Path, *names: str) -> Path:
    """The first of these that the model has."""
    if (folder := project / Path(model).expanduser()).is_dir():
        if found := [folder / name for name in names if (folder / name).exists()]:
            return found[0]
        raise FileNotFoundError(f"it has no {' or '.join(names[-3:])}")
    from huggingface_hub import hf_hub_download

    last_error: Exception = FileNotFoundError(names[0])
    for offline in (True, False):  # A run must not depend on the hub once the model is cached.
        for name in names:
            try:
                return Path(hf_hub_download(model, name, local_files_only=offline))
            except Exception as error:
                last_error = error
    raise last_error
