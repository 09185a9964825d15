//! The workloads, their operands, and the sizes at which they are timed.

use std::fmt;

use anyhow::{Context, Result, ensure};
use fuel_examples::transformer::Transformer;
use fuel_tensor::nn::{VarBuilder, VarMap};
use fuel_tensor::{DType, Device};

use crate::operands::{Fill, Operand};
use crate::workloads::transformer_config;

/// A computation that can be timed at any size.
pub struct Workload {
    /// The name by which rows are chosen, and by which each peer finds its code.
    pub name: &'static str,
    /// What each size means.
    pub axes: &'static [&'static str],
    /// The sizes of the rows that are timed by default.
    pub default_sizes: &'static [&'static [usize]],
    /// The operands at the given sizes.
    pub operands: fn(&[usize]) -> Vec<Operand>,
    /// What the result must be.
    pub expect: Expect,
}

/// How to tell that a peer did a workload's work.
#[derive(Clone, Copy)]
pub enum Expect {
    /// The values that the other peers get.
    SameValues,
    /// As many standard normal values as the first size says, and new ones on each call.
    FreshNormals,
}

/// Every workload, in the order of the table.
pub const WORKLOADS: &[Workload] = &[
    Workload {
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
        expect: Expect::SameValues,
    },
    Workload {
        name: "matmul",
        axes: &["m", "k", "n"],
        default_sizes: &[
            &[1024, 1024, 1024],
            &[2048, 2048, 2048],
            &[1001, 769, 515],
            &[16, 2048, 2048],
            &[1, 2048, 2048],
        ],
        operands: |s| vec![Operand::input("x", &s[..2]), Operand::weight("weight", &[s[2], s[1]])],
        expect: Expect::SameValues,
    },
    Workload {
        name: "matmul-fresh",
        axes: &["m", "k", "n"],
        default_sizes: &[&[1024, 1024, 1024]],
        operands: |s| vec![Operand::input("a", &s[..2]), Operand::input("b", &s[1..])],
        expect: Expect::SameValues,
    },
    Workload {
        name: "linear-gelu",
        axes: &["rows", "inputs", "outputs"],
        default_sizes: &[&[4096, 384, 1536]],
        operands: |s| {
            let unit_gain = Fill::Normal((s[1] as f32).sqrt().recip());
            vec![
                Operand::input("x", &s[..2]),
                Operand::weight("weight", &[s[2], s[1]]).filled(unit_gain),
                Operand::weight("bias", &s[2..]),
            ]
        },
        expect: Expect::SameValues,
    },
    Workload {
        name: "elementwise",
        axes: &["values"],
        default_sizes: &[&[3_000_000]],
        operands: |shape| ["x", "y"].map(|name| Operand::input(name, shape)).into(),
        expect: Expect::SameValues,
    },
    Workload {
        name: "softmax",
        axes: &["rows", "columns"],
        default_sizes: &[&[4096, 1024]],
        operands: |shape| vec![Operand::input("x", shape)],
        expect: Expect::SameValues,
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
        expect: Expect::SameValues,
    },
    Workload {
        name: "attention",
        axes: &["batch", "heads", "tokens", "width"],
        default_sizes: &[&[4, 12, 512, 64]],
        operands: |shape| ["query", "key", "value"].map(|name| Operand::input(name, shape)).into(),
        expect: Expect::SameValues,
    },
    Workload {
        name: "tiny-ops",
        axes: &["ops", "values"],
        default_sizes: &[&[200, 16]],
        operands: |s| ["x", "y", "z"].map(|name| Operand::input(name, &s[1..])).into(),
        expect: Expect::SameValues,
    },
    Workload {
        name: "randn",
        axes: &["values"],
        default_sizes: &[&[10_000_000]],
        operands: |_| Vec::new(),
        expect: Expect::FreshNormals,
    },
    Workload {
        name: "train",
        axes: &["batch", "tokens", "layers", "heads", "head-width", "vocabulary"],
        default_sizes: &[&[16, 64, 2, 4, 32, 96], &[8, 256, 4, 4, 64, 1024]],
        operands: transformer_operands,
        expect: Expect::SameValues,
    },
];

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

/// A workload at one size. It prints as it is parsed, such as `matmul:64x32x16`.
#[derive(Clone)]
pub struct Row {
    /// What is computed.
    pub workload: &'static Workload,
    /// One size for each of the workload's axes.
    pub sizes: Vec<usize>,
}

impl Workload {
    /// The rows that are timed by default.
    pub fn default_rows(&'static self) -> impl Iterator<Item = Row> {
        self.default_sizes.iter().map(move |sizes| Row { workload: self, sizes: sizes.to_vec() })
    }
}

impl Row {
    /// The default rows of every workload.
    pub fn all() -> Vec<Row> {
        WORKLOADS.iter().flat_map(Workload::default_rows).collect()
    }

    /// A workload's default rows from its name, or one row from `name:size`.
    pub fn select(choice: &str) -> Result<Vec<Row>> {
        let (name, sizes) = choice.split_once(':').map_or((choice, None), |(n, s)| (n, Some(s)));
        let workload = WORKLOADS.iter().find(|workload| workload.name == name);
        let workload = workload.with_context(|| {
            let names: Vec<_> = WORKLOADS.iter().map(|workload| workload.name).collect();
            format!("there is no workload `{name}`: choose from {}", names.join(", "))
        })?;
        let Some(sizes) = sizes else { return Ok(workload.default_rows().collect()) };

        let sizes: Vec<usize> = sizes.split('x').map(|size| size.parse().unwrap_or(0)).collect();
        ensure!(
            sizes.len() == workload.axes.len() && !sizes.contains(&0),
            "`{choice}` must be {name}:<{}>, with each size a number above zero",
            workload.axes.join(">x<")
        );
        Ok(vec![Row { workload, sizes }])
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<String> = self.sizes.iter().map(usize::to_string).collect();
        f.pad(&format!("{}:{}", self.workload.name, sizes.join("x")))
    }
}
