"""Writes the benchmarks' models, with random weights, under their hub names in this folder."""

from pathlib import Path

import timm
import torch
from safetensors.torch import save_file
from transformers import BertConfig, BertModel, LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
minilm = BertConfig(
    hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
)
BertModel(minilm).save_pretrained("sentence-transformers/all-MiniLM-L6-v2")
BertModel(BertConfig()).save_pretrained("google-bert/bert-base-uncased")

smollm = LlamaConfig(
    vocab_size=49152,
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=30,
    num_attention_heads=9,
    num_key_value_heads=3,
    max_position_embeddings=8192,
    tie_word_embeddings=True,
)
LlamaForCausalLM(smollm).to(torch.bfloat16).save_pretrained("HuggingFaceTB/SmolLM2-135M")

for name in ("resnet18", "resnet50"):
    folder = Path(f"timm/{name}.a1_in1k")
    folder.mkdir(parents=True)
    # By default each block's last norm starts at zero, which would hide its errors.
    resnet = timm.create_model(name, zero_init_last=False)
    save_file(resnet.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text("{}")
