//! Arguments, output and exit codes.

mod clean;
mod doctor;
mod exit;
mod inspect;
mod node_image;
mod progress;
mod run;
mod session;
mod test;
mod watch;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use exit::{Failure, Status};

use crate::scenario::{Choice, Mistakes, Setting, Source};
use crate::value::Name;

const EXIT_CODES: &str = "Exit codes: 0 held, 1 violated, 2 bad arguments or scenario, 3 inconclusive, \
                          4 the environment failed, 130 interrupted.";

/// Rehearse a Kubernetes control-plane upgrade on real binaries, and judge whether the cluster recovered.
#[derive(Parser)]
#[command(name = "rollproof", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run scenarios on real clusters, and give each one's verdict
    Run(run::RunArgs),
    /// Check scenarios and all their variants, without starting anything
    Validate(Selection),
    /// List the built-in scenarios
    List {
        /// List the catalogue's versions instead
        #[arg(long)]
        versions: bool,
        /// List what each driver can do instead
        #[arg(long, conflicts_with = "versions")]
        capabilities: bool,
    },
    /// Judge a run again from its folder; needs no engine
    Check {
        #[arg(value_name = "RUN_DIR")]
        folder: PathBuf,
    },
    /// Run every variant of every scenario, and compare it with what it expects
    Test(test::TestArgs),
    /// Observe somebody else's cluster while a command upgrades it
    Watch(watch::WatchArgs),
    /// Build a kind node image from the catalogue's components, and print its name
    NodeImage(node_image::NodeImageArgs),
    /// Remove the containers, networks and volumes of runs that are over
    Clean {
        /// Only these runs, even if they are alive
        #[arg(value_name = "RUN_ID")]
        runs: Vec<String>,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    /// Check that this machine can run clusters
    Doctor,
    /// The supervisor inside a node
    #[command(hide = true)]
    Agent,
    /// The way into a run's network from a machine that is not on it
    #[command(hide = true)]
    Relay,
    /// Becomes a program whose wall clock follows a dial
    #[command(hide = true)]
    WithClock {
        dial: PathBuf,
        #[arg(last = true)]
        argv: Vec<String>,
    },
    /// A stand-in inside a node
    #[command(hide = true, subcommand)]
    StandIn(crate::stand_in::Invocation),
}

#[derive(Args)]
struct Selection {
    /// A file, a folder of them, or the name of a built-in scenario
    #[arg(value_name = "SCENARIO", required = true)]
    scenarios: Vec<PathBuf>,
    /// Take this variant's params
    #[arg(long)]
    variant: Option<Name>,
    /// Set a param; it wins over the variant's
    #[arg(long = "set", value_name = "PARAM=VALUE")]
    settings: Vec<Setting>,
}

impl Selection {
    /// Each scenario with the settings that it has params for. A setting that none has is left to fail in all.
    fn sources(&self) -> Vec<Result<(Source, Choice), Mistakes>> {
        let sources: Vec<_> = self.scenarios.iter().flat_map(|argument| crate::scenario::find(argument)).collect();
        let known: Vec<_> = sources.iter().flatten().flat_map(|source| source.keys_of("params")).collect();
        let choose = |source: Source| {
            let own = source.keys_of("params");
            let applies = |setting: &&Setting| own.contains(&setting.param) || !known.contains(&setting.param);
            let settings = self.settings.iter().filter(applies).cloned().collect();
            (source, Choice { variant: self.variant.clone(), settings, seed: 0 })
        };
        sources.into_iter().map(|source| source.map(choose)).collect()
    }
}

/// Runs the `rollproof` command with this process's arguments.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Validate(selection) => inspect::validate(&selection),
        Command::List { versions: true, .. } => Ok(inspect::list_versions()),
        Command::List { capabilities: true, .. } => Ok(inspect::list_capabilities()),
        Command::List { .. } => inspect::list_scenarios(),
        Command::Watch(arguments) => watch::watch(&arguments),
        Command::NodeImage(arguments) => node_image::build(&arguments),
        Command::Relay => crate::agent::relay().map(|()| Status::Held).map_err(Failure::from),
        Command::Check { folder } => inspect::check(&folder),
        Command::Test(arguments) => test::test(arguments),
        Command::Clean { runs, dry_run } => clean::clean(&runs, dry_run),
        Command::Doctor => doctor::doctor(),
        Command::Agent => crate::agent::main().map(|()| Status::Held).map_err(Failure::from),
        Command::WithClock { dial, argv } => {
            crate::clock::launch(&dial, &argv).map(|never| match never {}).map_err(Failure::from)
        }
        Command::StandIn(which) => crate::stand_in::main(which).map(|()| Status::Held).map_err(Failure::from),
    };
    result.unwrap_or_else(Failure::report).into()
}

/// `println!` panics when the reader has gone, as with `| head`.
fn say(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}
