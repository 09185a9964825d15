"""Writes a BERT with all-MiniLM-L6-v2's sizes and random weights to the folder that is named."""

import sys

import torch
from transformers import BertConfig, BertModel

torch.manual_seed(0)
config = BertConfig(
    hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
)
BertModel(config).save_pretrained(sys.argv[1])
