//! The binary. The program is in the library.

fn main() -> std::process::ExitCode {
    resource_canary::main()
}
