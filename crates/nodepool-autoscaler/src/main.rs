//! The binary. The program is in the library.

fn main() -> std::process::ExitCode {
    nodepool_autoscaler::main()
}
