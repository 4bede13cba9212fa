//! An updater for the Vertical Pod Autoscaler. Its rules are in `trimtab_core::vpa`.

mod calls;
mod cli;
mod custom;
mod explain;
mod gather;
mod metrics;
mod pacer;
mod reconcile;
mod report;
mod source;
mod turns;
mod watch;

use cli::{Cli, Command};
use reconcile::Updater;
use std::process::ExitCode;
use trimtab_runtime::{App, Queue, Workers};
use watch::Caches;

fn main() -> ExitCode {
    let cli: Cli = trimtab_runtime::cli::parse();
    trimtab_runtime::main(&cli.common, async {
        let settings = cli.settings()?;
        if let Some(Command::Explain(flags)) = &cli.command {
            return explain::run(&cli, &settings, flags).await;
        }
        let mut app = App::start(&cli.common, cli.runtime()).await?;
        let queue = Queue::default();
        let caches = Caches::start(&mut app, &queue, &settings, cli.admission_lease());
        let updater = Updater::new(&app, &cli, settings, caches, queue.clone());
        app.run(queue, Workers::default(), async |key| updater.reconcile(key).await).await
    })
}

#[test]
fn generated_files_are_fresh() {
    trimtab_generate::Controller::new::<Cli>(metrics::DECLARED).assert_fresh();
}
