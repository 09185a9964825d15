"""The decoder in llama.cpp, from the same checkpoint with its matrices as F16."""

import tempfile
from collections.abc import Callable
from typing import Any

import gguf
import llama_cpp
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import LlamaConfig

MAX_TOKENS = 2048


def write_gguf(folder: str, path: str) -> None:
    config = LlamaConfig.from_pretrained(folder)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in load_file(f"{folder}/model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:
            # It turns neighbouring features, where the checkpoint pairs a head's halves.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        stored = weight.half() if weight.dim() == 2 else weight.float()
        writer.add_tensor(names.get_name(name, [".weight"]), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def load(folder: str, past: Tensor | None) -> tuple[str, Callable[[Any], Any]]:
    """Its version, and a function from the tokens after `past` to the next one's logits."""
    threads = torch.get_num_threads()
    with tempfile.NamedTemporaryFile(suffix=".gguf") as file:
        write_gguf(folder, file.name)
        model = llama_cpp.Llama(
            file.name,
            n_ctx=MAX_TOKENS,
            n_threads=threads,
            n_threads_batch=threads,
            verbose=False,
        )
    if past is not None:
        model.eval(past[0].tolist())
    cached, shape = model.n_tokens, (1, model.n_vocab())

    def run(tokens: Any) -> Any:
        # `eval` forgets the tokens past this count.
        model.n_tokens = cached
        model.eval(tokens[0].tolist())
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(model.ctx, -1), shape)

    return llama_cpp.__version__, run
