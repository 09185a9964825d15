//! The peers, and how each is installed and started.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use fuel_benches::rows::Row;
use fuel_tensor::DeviceLocation;

/// An engine in the comparison. Fuel is first, as the table's ratios are to it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Peer {
    Fuel,
    Pytorch,
    TorchCompile,
    Onnxruntime,
    Openvino,
    Candle,
    Burn,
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
        }
    }

    /// Whether the comparison has a form of this peer for `row`.
    pub fn takes(self, row: &Row) -> bool {
        let trains = matches!(self, Self::Fuel | Self::Pytorch | Self::TorchCompile | Self::Candle);
        trains || row.workload.name != "train"
    }

    /// Whether the comparison has a form of this peer for `device`.
    pub fn runs_on(self, device: DeviceLocation) -> bool {
        match self {
            Self::Fuel => true,
            Self::Pytorch | Self::TorchCompile => device.is_cpu() || device.is_cuda(),
            Self::Onnxruntime | Self::Openvino | Self::Candle => device.is_cpu(),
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
                command.args(["--worker", "--device", &self.device.to_string()]);
                command
            }
            Peer::Candle | Peer::Burn => Command::new(build(peer.title())?),
            Peer::Pytorch | Peer::TorchCompile | Peer::Onnxruntime | Peer::Openvino => {
                let python = self.python.get_or_insert_with(install_python).as_ref();
                let mut command = Command::new(python.map_err(|error| anyhow!("{error:#}"))?);
                let name = peer.to_possible_value().expect("no peer is hidden");
                command.arg(peer_folder("python").join("worker.py")).arg(name.get_name());
                command.arg(self.device.to_string());
                command
            }
        };
        let threads = self.threads.to_string();
        command.env("RAYON_NUM_THREADS", &threads).env("OMP_NUM_THREADS", &threads);
        Ok(command)
    }
}

/// `FUEL_BENCH_PEERS` is for a binary that has been moved away from its sources.
fn peer_folder(name: &str) -> PathBuf {
    let in_sources = || Path::new(env!("CARGO_MANIFEST_DIR")).join("peers");
    env::var_os("FUEL_BENCH_PEERS").map_or_else(in_sources, PathBuf::from).join(name)
}

fn install_python() -> Result<PathBuf> {
    let folder = peer_folder("python");
    let (venv, requirements) = (folder.join(".venv"), folder.join("requirements.txt"));
    let (system_python, python) = match cfg!(windows) {
        true => ("python", venv.join("Scripts/python.exe")),
        false => ("python3", venv.join("bin/python")),
    };
    // Written last, so that an interrupted install is taken up again.
    let installed = venv.join("installed-requirements.txt");
    if fs::read(&installed).ok() != Some(fs::read(&requirements)?) {
        eprintln!("installing the Python peers in {}", venv.display());
        run(Command::new(system_python).args(["-m", "venv"]).arg(&venv))?;
        run(Command::new(&python).args(["-m", "pip", "install", "-r"]).arg(&requirements))?;
        fs::copy(requirements, installed)?;
    }
    Ok(python)
}

fn build(name: &str) -> Result<PathBuf> {
    let folder = peer_folder(name);
    run(Command::new(env!("CARGO"))
        .args(["build", "--release", "--locked", "--target-dir", "target"])
        .current_dir(&folder)
        // Either would replace the `target-cpu=native` in candle's own configuration.
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS"))?;
    Ok(folder
        .join(format!("target/release/{name}-peer"))
        .with_extension(env::consts::EXE_EXTENSION))
}

/// Runs a step with its output on stderr, since stdout is for the table.
fn run(command: &mut Command) -> Result<()> {
    let status = command.stdout(io::stderr()).status();
    let status = status.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
