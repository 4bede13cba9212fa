//! Each binary's completions, in a real bash.

use std::process::Command;
use trimtab_e2e::{CONTROLLERS, binary, repository};

/// What bash offers when Tab is pressed after `line`.
const TAB: &str = r#"
    source <("$0" completions bash)
    read -ra COMP_WORDS <<<"$1"
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    [[ $(complete -p "${COMP_WORDS[0]}") =~ -F\ ([^ ]+) ]]
    "${BASH_REMATCH[1]}" "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo -n "${COMPREPLY[@]}"
"#;

#[test]
fn the_suites_know_every_controller_that_can_be_deployed() {
    let folders = repository().join("deploy").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut deployed: Vec<_> = folders.filter(|folder| folder.join("deployment.yaml").exists()).collect();
    deployed.sort();
    assert_eq!(deployed, CONTROLLERS.map(|name| repository().join("deploy").join(name)));
}

#[test]
fn subcommands_flags_and_values_are_completed() {
    for name in CONTROLLERS {
        for (typed, offered) in [
            ("expl", "explain"),
            ("--kubec", "--kubeconfig"),
            ("explain --filen", "--filename"),
            ("explain -o j", "json"),
        ] {
            let line = format!("{name} {typed}");
            let output = Command::new("bash").args(["-c", TAB]).arg(binary(name)).arg(&line).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), offered, "after `{line}`");
        }
    }
}
