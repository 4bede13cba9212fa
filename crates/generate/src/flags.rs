//! The reference of a command line, in the order and the words of `--help`.

use crate::markdown::{code, table};
use clap::{Arg, Command};

pub fn reference(command: &Command) -> String {
    let mut sections = vec!["## Flags\n".to_owned()];
    let flags = visible(command);
    for group in flags.chunk_by(|a, b| a.get_help_heading() == b.get_help_heading()) {
        sections.extend(group[0].get_help_heading().map(|heading| format!("### {heading}\n")));
        sections.push(flag_table(group));
    }
    sections.push("## Subcommands\n\nEach also takes the flags above.\n".to_owned());
    for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        let about = subcommand.get_about().unwrap_or_default();
        sections.push(format!("### {}\n\n{about}.\n", subcommand.get_name()));
        let flags = visible(subcommand);
        sections.extend((!flags.is_empty()).then(|| flag_table(&flags)));
    }
    sections.join("\n")
}

/// The visible flags, grouped by heading. clap moves a flag to the end when `mut_arg` changes it.
fn visible(command: &Command) -> Vec<&Arg> {
    let all: Vec<_> = command.get_arguments().filter(|arg| !arg.is_hide_set()).collect();
    let mut sorted = all.clone();
    sorted.sort_by_key(|arg| {
        let heading = arg.get_help_heading();
        let with_it = all.iter().filter(|other| other.get_help_heading() == heading);
        (heading.and(with_it.map(|other| other.get_display_order()).min()), heading, arg.get_display_order())
    });
    sorted
}

fn flag_table(flags: &[&Arg]) -> String {
    table(["Flag", "Default", "Meaning"], flags.iter().map(|arg| row(arg)))
}

fn row(arg: &Arg) -> [String; 3] {
    let mut help = arg.get_help().unwrap_or_default().to_string();
    let defaults = arg.get_default_values().iter().map(|value| code(value.display()));
    let default = take_note(&mut help, "default").unwrap_or_else(|| defaults.collect::<Vec<_>>().join(", "));
    let variable = take_note(&mut help, "env").or(arg.get_env().map(|name| name.display().to_string()));
    let values: Vec<_> = arg.get_possible_values().iter().map(|value| code(value.get_name())).collect();
    let aliases: Vec<_> = arg.get_all_aliases().into_iter().flatten().map(|name| code(format!("--{name}"))).collect();

    let sentences = [
        (!help.is_empty()).then_some(help),
        (!values.is_empty() && !arg.is_hide_possible_values_set()).then(|| format!("One of {}", values.join(", "))),
        variable.map(|name| format!("Also the variable {}", code(name))),
        (!aliases.is_empty()).then(|| format!("Also {}", aliases.join(", "))),
    ];
    [usage(arg), default, sentences.into_iter().flatten().collect::<Vec<_>>().join(". ")]
}

fn usage(arg: &Arg) -> String {
    let value = arg.get_value_names().and_then(<[_]>::first).map_or("VALUE", |name| name.as_str());
    let long = arg.get_long().map(|long| format!("--{long}"));
    let names: Vec<_> = arg.get_short().map(|short| format!("-{short}")).into_iter().chain(long).collect();
    let names = names.join(", ");
    code(match value {
        _ if arg.is_positional() => value.to_owned(),
        "BOOL" => names,
        _ if arg.is_require_equals_set() => format!("{names}[={value}]"),
        _ => format!("{names} {value}"),
    })
}

/// Cuts a note such as `[default: all]` out of a help text.
fn take_note(help: &mut String, name: &str) -> Option<String> {
    let (before, rest) = help.split_once(&format!(" [{name}: "))?;
    let (note, after) = rest.split_once(']')?;
    let note = note.to_owned();
    *help = format!("{before}{after}");
    Some(note)
}
