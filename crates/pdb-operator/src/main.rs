//! The binary. The program is in the library.

fn main() -> std::process::ExitCode {
    pdb_operator::main()
}
