//! The binary. The program is in the library.

fn main() -> std::process::ExitCode {
    vpa_updater_gate::main()
}
