//! `rldb`. Its commands are a crate of their own, so that they can be compiled for size.

fn main() -> std::process::ExitCode {
    rldb_commands::main()
}
