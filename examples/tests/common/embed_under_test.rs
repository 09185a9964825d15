//! The `embed` example as a binary, since Cargo builds and locates only binaries for a test.

#[path = "../../embed/main.rs"]
mod embed;

fn main() -> std::process::ExitCode {
    embed::main()
}
