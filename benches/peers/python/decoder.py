"""A Llama-style decoder in plain ops, which every compiler can take whole."""

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class Decoder(nn.Module):
    """From new tokens, which follow `past`, to the logits of the next one."""

    def __init__(self, folder: str, past: Tensor | None, keeps_halves: bool) -> None:
        super().__init__()
        from transformers import LlamaConfig

        self.config = LlamaConfig.from_pretrained(folder)
        self.dtype = torch.get_default_dtype()
        for name, weight in load_file(f"{folder}/model.safetensors").items():
            weight = weight if keeps_halves and weight.dim() == 2 else weight.to(self.dtype)
            self.register_parameter(name.replace(".", "_"), nn.Parameter(weight, False))
        self.to(torch.get_default_device())

        width, theta = self.config.head_dim, self.config.rope_parameters["rope_theta"]
        frequencies = theta ** (-torch.arange(0, width, 2) / width)
        angles = torch.arange(self.config.max_position_embeddings)[:, None] * frequencies
        self.cos, self.sin = (nn.Buffer(it.repeat(1, 2)) for it in (angles.cos(), angles.sin()))
        self.cached = 0
        if past is not None:
            cache: dict[str, Tensor] = {}
            self.forward(past, cache)
            for name, tensor in cache.items():
                self.register_buffer(name, tensor.contiguous())
            self.cached = past.shape[1]

    def weight(self, name: str) -> Tensor:
        weight: Tensor = getattr(self, f"{name}_weight")
        return weight

    def linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, self.weight(name).to(self.dtype))

    def norm(self, x: Tensor, name: str) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], self.weight(name), self.config.rms_norm_eps)

    def turn(self, x: Tensor) -> Tensor:
        positions = slice(self.cached, self.cached + x.shape[2])
        first, second = x.chunk(2, -1)
        return x * self.cos[positions] + torch.cat([-second, first], -1) * self.sin[positions]

    def attend(self, x: Tensor, name: str, cache: dict[str, Tensor] | None) -> Tensor:
        query, key, value = (
            self.linear(x, f"{name}_{part}_proj")
            .unflatten(2, (-1, self.config.head_dim))
            .transpose(1, 2)
            for part in "qkv"
        )
        query, key = self.turn(query), self.turn(key)
        if cache is not None:
            cache |= {f"{name}_keys": key, f"{name}_values": value}
        if self.cached:
            key = torch.cat([getattr(self, f"{name}_keys"), key], 2)
            value = torch.cat([getattr(self, f"{name}_values"), value], 2)
        mixed = F.scaled_dot_product_attention(
            query, key, value, is_causal=not self.cached, enable_gqa=True
        )
        return self.linear(mixed.transpose(1, 2).flatten(2), f"{name}_o_proj")

    def forward(self, tokens: Tensor, cache: dict[str, Tensor] | None = None) -> Tensor:
        x = F.embedding(tokens, self.weight("model_embed_tokens")).to(self.dtype)
        for index in range(self.config.num_hidden_layers):
            layer = f"model_layers_{index}"
            normal = self.norm(x, f"{layer}_input_layernorm")
            x = x + self.attend(normal, f"{layer}_self_attn", cache)
            normal = self.norm(x, f"{layer}_post_attention_layernorm")
            gate, up = (self.linear(normal, f"{layer}_mlp_{part}_proj") for part in ("gate", "up"))
            x = x + self.linear(F.silu(gate) * up, f"{layer}_mlp_down_proj")
        head = "model_embed_tokens" if self.config.tie_word_embeddings else "lm_head"
        return self.linear(self.norm(x[:, -1], "model_norm"), head)
