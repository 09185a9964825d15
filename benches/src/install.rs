//! Installs and builds the peers.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

/// Where a peer's code is. `FUEL_BENCH_PEERS` is for a binary that has been moved away from its sources.
pub fn peer_folder(name: &str) -> PathBuf {
    let in_sources = || Path::new(env!("CARGO_MANIFEST_DIR")).join("peers");
    env::var_os("FUEL_BENCH_PEERS").map_or_else(in_sources, PathBuf::from).join(name)
}

/// An interpreter that has the Python peers.
pub fn python() -> Result<PathBuf> {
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

/// The program of the Rust peer `name`.
pub fn crate_of(name: &str) -> Result<PathBuf> {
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
