//! The `generate` and `classify` examples as one binary, in which `EXAMPLE` names the one to run.

#[path = "../../classify/main.rs"]
mod classify;
#[path = "../../generate/main.rs"]
mod generate;

fn main() -> std::process::ExitCode {
    match std::env::var("EXAMPLE").as_deref() {
        Ok("classify") => classify::main(),
        _ => generate::main(),
    }
}
