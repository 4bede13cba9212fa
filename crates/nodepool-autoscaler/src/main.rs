//! The binary. All of it is in the library, so that tests can reach the providers.

fn main() -> std::process::ExitCode {
    nodepool_autoscaler::main()
}
