//! The `train` example as a binary, since Cargo builds and locates only binaries for a test.

#[path = "../../train/main.rs"]
mod train;

fn main() -> std::process::ExitCode {
    train::main()
}
