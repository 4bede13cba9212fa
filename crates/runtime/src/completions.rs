//! The subcommand `completions`, which every binary has.

use clap::{Arg, ArgMatches, Command};
use clap_complete::Shell;
use std::io::Write as _;

const NAME: &str = "completions";
const SHELL: &str = "shell";

pub fn subcommand() -> Command {
    Command::new(NAME)
        .about("Print the script that completes this program's flags in a shell")
        .arg(Arg::new(SHELL).value_name("SHELL").required(true).value_parser(clap::value_parser!(Shell)))
}

/// Prints the script and exits, if that is what the arguments ask for.
pub fn answer(matches: &ArgMatches, command: impl FnOnce() -> Command) {
    let Some(shell) = matches.subcommand_matches(NAME).and_then(|it| it.get_one::<Shell>(SHELL)) else { return };
    if let Err(error) = std::io::stdout().write_all(script(*shell, command()).as_bytes()) {
        clap::Error::from(error).exit();
    }
    std::process::exit(0)
}

fn script(shell: Shell, command: Command) -> String {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    let mut command = command.mut_args(without_colon).mut_subcommands(|it| it.mut_args(without_colon));
    clap_complete::generate(shell, &mut command, &name, &mut script);
    // For bash, clap_complete 4.6 spells a name with a hyphen in two ways, and then completes no subcommand's flags.
    String::from_utf8_lossy(&script).replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"))
}

/// zsh would run what follows the colon in `[HOST]:PORT` as a command.
fn without_colon(arg: Arg) -> Arg {
    let has_colon = arg.get_value_names().is_some_and(|names| names.iter().any(|name| name.contains(':')));
    if has_colon { arg.value_name("ADDRESS") } else { arg }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colon_in_the_name_of_a_value_does_not_reach_zsh() {
        let command = Command::new("x").arg(Arg::new("addr").long("addr").value_name("[HOST]:PORT"));
        assert!(script(Shell::Zsh, command).contains("'--addr=[]:ADDRESS:_default'"));
    }
}
