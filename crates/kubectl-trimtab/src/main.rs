//! One kubectl plugin over the five controllers' libraries. It holds no rule: it reads objects with the caller's
//! rights, asks [`trimtab_core`] and the controllers' `explain`, and prints.

mod answers;
mod cli;
mod complete;
mod connect;
mod installation;
mod output;
mod overrides;
mod pause;
mod reading;
mod report;
mod restore;
mod status;
mod why;

use cli::{Cli, Command};
use overrides::State;
use std::process::ExitCode;

fn main() -> ExitCode {
    if let Some(offers) = complete::answer(std::env::args_os()) {
        print!("{offers}");
        return ExitCode::SUCCESS;
    }
    let Cli { command, cluster } = trimtab_runtime::cli::parse();
    trimtab_runtime::main(&cli::quiet(), async {
        match &command {
            Command::Report(flags) => report::run(&cluster, flags).await,
            Command::Why { object, output } => why::run(&cluster, object, output.format).await,
            Command::Status { output } => status::run(&cluster, output.format).await,
            Command::Pause { objects, length, timeout, output } => {
                pause::pause(&cluster, objects, *length, *timeout, output.format).await
            }
            Command::Resume { objects, output } => pause::resume(&cluster, objects, output.format).await,
            Command::Wake { name, length, output } => {
                overrides::run(&cluster, name, State::Awake, *length, output.format).await
            }
            Command::Sleep { name, length, output } => {
                overrides::run(&cluster, name, State::Asleep, *length, output.format).await
            }
            Command::Restore { dry_run, output } => restore::run(&cluster, *dry_run, output.format).await,
        }
    })
}
