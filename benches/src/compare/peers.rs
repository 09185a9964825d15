//! The peers, and how each is installed and started.

use std::{env, path::PathBuf, process::Command};

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use fuel_benches::{install, rows::Row};
use fuel_tensor::DeviceLocation;

/// An engine in the comparison. Fuel is first, as the table's ratios are to it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Peer {
    Fuel,
    Pytorch,
    TorchCompile,
    Onnxruntime,
    Openvino,
    LlamaCpp,
    Candle,
    Burn,
    /// PyTorch in F64, which judges the others and is not timed.
    #[value(hide = true)]
    Reference,
}

impl Peer {
    pub fn title(self) -> &'static str {
        match self {
            Self::Fuel => "Fuel",
            Self::Pytorch => "PyTorch",
            Self::TorchCompile => "torch.compile",
            Self::Onnxruntime => "ONNX Runtime",
            Self::Openvino => "OpenVINO",
            Self::Candle => "candle",
            Self::Burn => "burn",
            Self::LlamaCpp => "llama.cpp",
            Self::Reference => "PyTorch in F64",
        }
    }

    /// Whether the comparison has a form of this peer for `row`.
    pub fn takes(self, row: &Row) -> bool {
        let name = row.workload.name;
        match self {
            Self::Fuel | Self::Pytorch | Self::TorchCompile | Self::Reference => true,
            Self::Onnxruntime | Self::Openvino => !matches!(name, "train" | "matmul-bf16"),
            Self::LlamaCpp => matches!(name, "prompt" | "decode"),
            Self::Candle => name != "matmul-bf16",
            Self::Burn => {
                matches!(name, "bert" | "bert-base" | "matmul" | "matmul-fresh" | "linear-gelu")
            }
        }
    }

    pub fn is_python(self) -> bool {
        !matches!(self, Self::Fuel | Self::Candle | Self::Burn)
    }

    /// Whether the comparison has a form of this peer for `device`.
    pub fn runs_on(self, device: DeviceLocation) -> bool {
        match self {
            Self::Fuel => true,
            Self::Pytorch | Self::TorchCompile => device.is_cpu() || device.is_cuda(),
            Self::Onnxruntime | Self::Openvino | Self::LlamaCpp | Self::Candle => device.is_cpu(),
            Self::Reference => false,
            Self::Burn => device.is_wgpu(),
        }
    }
}

/// Installs or builds a peer when it is first needed.
pub struct Installer {
    /// Holds a failure too, so that a failed install is not repeated for each Python peer.
    python: Option<Result<PathBuf>>,
    threads: usize,
    device: DeviceLocation,
}

impl Installer {
    pub fn new(python: Option<PathBuf>, threads: usize, device: DeviceLocation) -> Self {
        Self { python: python.map(Ok), threads, device }
    }

    /// The command that starts `peer`'s process.
    pub fn command(&mut self, peer: Peer) -> Result<Command> {
        let mut command = match peer {
            Peer::Fuel => {
                let mut command = Command::new(env::current_exe()?);
                command.args(env::args_os().skip(1)).arg("--worker");
                command
            }
            Peer::Candle | Peer::Burn => Command::new(install::crate_of(peer.title())?),
            _ => {
                let python = self.python.get_or_insert_with(install::python).as_ref();
                let mut command = Command::new(python.map_err(|error| anyhow!("{error:#}"))?);
                let name = peer.to_possible_value().expect("no peer is skipped");
                command.arg(install::peer_folder("python").join("worker.py")).arg(name.get_name());
                command.arg(self.device.to_string());
                command
            }
        };
        let threads = self.threads.to_string();
        command.env("RAYON_NUM_THREADS", &threads).env("OMP_NUM_THREADS", &threads);
        Ok(command)
    }
}
