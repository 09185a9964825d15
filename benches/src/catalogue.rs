//! The workloads, their operands, and the sizes at which they are timed.

use fuel_examples::embedder::DEFAULT_MODEL;
use fuel_examples::transformer::Transformer;
use fuel_tensor::nn::{VarBuilder, VarMap};
use fuel_tensor::{DType, Device};

use crate::operands::{Fill, Operand};
use crate::rows::{Expect, Work, Workload};
use crate::workloads::transformer_config;

/// What the other workloads start from.
const KERNEL: Workload = Workload {
    name: "",
    axes: &[],
    default_sizes: &[],
    operands: |_| Vec::new(),
    work: |_| floats(0, 0),
    expect: Expect::SameValues,
    model: None,
};

const BERT: Workload = Workload {
    name: "bert",
    axes: &["batch", "tokens"],
    default_sizes: &[&[1, 16], &[32, 128]],
    operands: |shape| {
        vec![
            Operand::input("tokens", shape).filled(Fill::TokenIds),
            Operand::input("segments", shape).filled(Fill::ZeroIds),
            Operand::input("mask", shape).filled(Fill::PaddingMask),
        ]
    },
    work: |s| encoder_work(s[0], s[1], 6, 384),
    model: Some(DEFAULT_MODEL),
    ..KERNEL
};

const RESNET: Workload = Workload {
    name: "resnet18",
    axes: &["batch", "side"],
    default_sizes: &[&[1, 224], &[8, 224]],
    operands: |s| vec![Operand::input("images", &[s[0], 3, s[1], s[1]])],
    work: |s| floats(s[0] * s[1] * s[1] * 36_144, 11_690_000),
    model: Some("timm/resnet18.a1_in1k"),
    ..KERNEL
};

const PROMPT: Workload = Workload {
    name: "prompt",
    axes: &["tokens"],
    default_sizes: &[&[128]],
    operands: |s| vec![Operand::input("tokens", &[1, s[0]]).filled(Fill::TokenIds)],
    work: |s| decoder_work(s[0], s[0]),
    model: Some("HuggingFaceTB/SmolLM2-135M"),
    ..KERNEL
};

const MATMUL: Workload = Workload {
    name: "matmul",
    axes: &["m", "k", "n"],
    default_sizes: &[&[2048, 2048, 2048], &[1001, 769, 515], &[16, 2048, 2048], &[1, 4096, 4096]],
    operands: |s| vec![Operand::input("x", &s[..2]), Operand::weight("weight", &[s[2], s[1]])],
    work: |s| product_work(1, s),
    ..KERNEL
};

/// Every workload, in the order of the table.
pub const WORKLOADS: &[Workload] = &[
    BERT,
    Workload {
        name: "bert-base",
        default_sizes: &[&[1, 16], &[4, 384]],
        work: |s| encoder_work(s[0], s[1], 12, 768),
        model: Some("google-bert/bert-base-uncased"),
        ..BERT
    },
    RESNET,
    Workload {
        name: "resnet50",
        work: |s| floats(s[0] * s[1] * s[1] * 81_456, 25_560_000),
        model: Some("timm/resnet50.a1_in1k"),
        ..RESNET
    },
    PROMPT,
    Workload {
        name: "decode",
        axes: &["cached-tokens"],
        operands: |s| {
            [Operand::weight("past", &[1, s[0]]), Operand::input("tokens", &[1, 1])]
                .map(|ids| ids.filled(Fill::TokenIds))
                .into()
        },
        work: |s| decoder_work(1, s[0] + 1),
        ..PROMPT
    },
    Workload {
        name: "train",
        axes: &["batch", "tokens", "layers", "heads", "head-width", "vocabulary"],
        default_sizes: &[&[16, 64, 2, 4, 32, 96], &[8, 256, 4, 4, 64, 1024]],
        operands: transformer_operands,
        work: |s| {
            let forward = encoder_work(s[0], s[1], s[2], s[3] * s[4]);
            let head = s[0] * s[1] * s[3] * s[4] * s[5];
            Work { multiply_adds: 3 * (forward.multiply_adds + head), bytes: 6 * forward.bytes }
        },
        ..KERNEL
    },
    MATMUL,
    Workload {
        name: "matmul-bf16",
        default_sizes: &[&[1024, 1024, 1024]],
        operands: |s| (MATMUL.operands)(s).into_iter().map(|it| it.filled(Fill::Halves)).collect(),
        expect: Expect::SameHalves,
        ..MATMUL
    },
    Workload {
        name: "matmul-fresh",
        default_sizes: &[&[1024, 1024, 1024]],
        operands: |s| vec![Operand::input("a", &s[..2]), Operand::input("b", &s[1..])],
        ..MATMUL
    },
    Workload {
        name: "matmul-batched",
        axes: &["batch", "m", "k", "n"],
        default_sizes: &[&[64, 128, 64, 128]],
        operands: |s| vec![Operand::input("a", &s[..3]), Operand::input("b", &[s[0], s[2], s[3]])],
        work: |s| product_work(s[0], &s[1..]),
        ..KERNEL
    },
    Workload {
        name: "linear-gelu",
        default_sizes: &[&[4096, 384, 1536]],
        operands: |s| {
            vec![
                Operand::input("x", &s[..2]),
                Operand::weight("weight", &[s[2], s[1]]).filled(unit_gain(s[1])),
                Operand::weight("bias", &s[2..]),
            ]
        },
        ..MATMUL
    },
    Workload {
        name: "conv",
        axes: &["batch", "channels", "side", "filters", "kernel", "stride"],
        default_sizes: &[&[4, 128, 28, 128, 3, 1], &[4, 96, 57, 160, 5, 2]],
        operands: |s| {
            let filters = Operand::weight("weight", &[s[3], s[1], s[4], s[4]]);
            vec![
                Operand::input("x", &[s[0], s[1], s[2], s[2]]),
                filters.filled(unit_gain(s[1] * s[4] * s[4])),
            ]
        },
        work: |s| {
            let (places, taps) = (s[0] * s[2].div_ceil(s[5]).pow(2), s[1] * s[4] * s[4]);
            floats(places * taps * s[3], s[0] * s[1] * s[2] * s[2] + (taps + places) * s[3])
        },
        ..KERNEL
    },
    Workload {
        name: "attention",
        axes: &["batch", "heads", "tokens", "width"],
        default_sizes: &[&[4, 12, 512, 64]],
        operands: |shape| ["query", "key", "value"].map(|name| Operand::input(name, shape)).into(),
        work: |s| floats(2 * s[2] * s.iter().product::<usize>(), 4 * s.iter().product::<usize>()),
        ..KERNEL
    },
    Workload {
        name: "softmax",
        axes: &["rows", "columns"],
        default_sizes: &[&[4096, 1024]],
        operands: |shape| vec![Operand::input("x", shape)],
        work: |s| floats(0, 2 * s[0] * s[1]),
        ..KERNEL
    },
    Workload {
        name: "layer-norm",
        axes: &["rows", "columns"],
        default_sizes: &[&[4096, 768]],
        operands: |s| {
            vec![
                Operand::input("x", s),
                Operand::weight("weight", &s[1..]),
                Operand::weight("bias", &s[1..]),
            ]
        },
        work: |s| floats(0, 2 * s[0] * s[1]),
        ..KERNEL
    },
    Workload {
        name: "elementwise",
        axes: &["values"],
        default_sizes: &[&[3_000_000]],
        operands: |shape| ["x", "y"].map(|name| Operand::input(name, shape)).into(),
        work: |s| floats(0, 3 * s[0]),
        ..KERNEL
    },
    Workload {
        name: "tiny-ops",
        axes: &["ops", "values"],
        default_sizes: &[&[200, 16]],
        operands: |s| ["x", "y", "z"].map(|name| Operand::input(name, &s[1..])).into(),
        ..KERNEL
    },
    Workload {
        name: "randn",
        axes: &["values"],
        default_sizes: &[&[10_000_000]],
        work: |s| floats(0, s[0]),
        expect: Expect::FreshNormals,
        ..KERNEL
    },
];

fn unit_gain(terms: usize) -> Fill {
    Fill::Normal((terms as f32).sqrt().recip())
}

fn floats(multiply_adds: usize, count: usize) -> Work {
    Work { multiply_adds, bytes: count * size_of::<f32>() }
}

fn product_work(batch: usize, sizes: &[usize]) -> Work {
    let (m, k, n) = (sizes[0], sizes[1], sizes[2]);
    floats(batch * m * k * n, batch * (m * k + k * n + m * n))
}

/// Of transformer layers whose feed-forward block is four times as wide as they are.
fn encoder_work(batch: usize, tokens: usize, layers: usize, width: usize) -> Work {
    let weights = layers * 12 * width * width;
    floats(batch * tokens * (weights + layers * 2 * tokens * width), weights)
}

/// Of SmolLM2-135M on `new` tokens, which see `all`.
fn decoder_work(new: usize, all: usize) -> Work {
    let (layers, width, cache_width) = (30, 576, 2 * 192);
    let (weights, head) = (layers * width * (2 * width + cache_width + 3 * 1536), 49_152 * width);
    Work {
        multiply_adds: new * (weights + layers * 2 * all * width) + head,
        bytes: 2 * (weights + head) + 4 * layers * all * cache_width,
    }
}

/// A batch, and whatever weights the model asks for.
fn transformer_operands(sizes: &[usize]) -> Vec<Operand> {
    let (config, weights) = (transformer_config(sizes), VarMap::new());
    Transformer::new(config, VarBuilder::from_varmap(&weights, DType::F32, &Device::Cpu))
        .expect("the heads share the width");
    let weights = weights.named_vars().into_iter().map(|(name, var)| {
        let deviation = if name.ends_with("norm.weight") { 1. } else { 0.02 };
        Operand::trained(&name, var.dims()).filled(Fill::Normal(deviation))
    });
    let ids = Operand::input("ids", &[sizes[0], config.context + 1]);
    weights.chain([ids.filled(Fill::IdsBelow(config.vocabulary))]).collect()
}
