"""Gives a BERT's or an XLM-RoBERTa's safetensors to CTranslate2, whose converter needs PyTorch."""

import fcntl
from pathlib import Path
from typing import Any

import numpy
from ctranslate2 import specs
from huggingface_hub import cached_assets_path
from safetensors import safe_open

from gatepress import files


def converted(weights: Path, config: dict[str, Any]) -> Path:
    """A folder in the hub's cache with the model in 8 bits, which is made on first use."""
    kind = (config.get("model_type"), config.get("hidden_act"))
    if kind not in (("bert", "gelu"), ("xlm-roberta", "gelu")):
        raise ValueError(f"a {kind[0]} model is run only in ONNX form")
    saved = weights.stat()
    home = cached_assets_path("gatepress", subfolder="ctranslate2")
    folder = home / files.short_hash(weights.resolve(), saved.st_size, saved.st_mtime_ns)
    if folder.exists():
        return folder
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            files.remove(partial := home / "partial")
            partial.mkdir()
            with safe_open(weights, "numpy") as tensors:
                model = _model(tensors, config)
            model.validate()
            model.optimize("int8")
            model.save(str(partial))
            partial.rename(folder)
    return folder


def _model(tensors: Any, config: dict[str, Any]) -> Any:
    def read(name: str) -> Any:
        return tensors.get_tensor(name).astype(numpy.float32, copy=False)

    def linear(spec: Any, *names: str) -> None:
        spec.weight = numpy.concatenate([read(f"{name}.weight") for name in names])
        spec.bias = numpy.concatenate([read(f"{name}.bias") for name in names])

    def norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = read(f"{name}.LayerNorm.weight"), read(f"{name}.LayerNorm.bias")

    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = words = read("embeddings.word_embeddings.weight")
    # RoBERTa counts positions from past its padding's id. Every token here is of the first type.
    first = config["pad_token_id"] + 1 if config["model_type"] == "xlm-roberta" else 0
    encoder.position_encodings.encodings = (
        read("embeddings.position_embeddings.weight")[first:]
        + read("embeddings.token_type_embeddings.weight")[0]
    )
    norm(encoder.layernorm_embedding, "embeddings")
    for number, layer in enumerate(encoder.layer):
        at, attention = f"encoder.layer.{number}", layer.self_attention
        inputs = (f"{at}.attention.self.{each}" for each in ("query", "key", "value"))
        linear(attention.linear[0], *inputs)
        linear(attention.linear[1], f"{at}.attention.output.dense")
        norm(attention.layer_norm, f"{at}.attention.output")
        linear(layer.ffn.linear_0, f"{at}.intermediate.dense")
        linear(layer.ffn.linear_1, f"{at}.output.dense")
        norm(layer.ffn.layer_norm, f"{at}.output")
    model = specs.TransformerEncoderModelSpec(encoder)
    model.config.layer_norm_epsilon = config["layer_norm_eps"]
    # It is given ids and never tokens, but wants a name for each.
    model.register_vocabulary([model.config.unk_token, *map(str, range(1, len(words)))])
    return model
