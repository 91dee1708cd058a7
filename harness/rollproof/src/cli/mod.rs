//! Arguments, output and exit codes.

mod capture;
mod clean;
mod consent;
mod doctor;
mod episodes;
mod exit;
mod explore;
mod gate;
mod hunt;
mod init;
mod inspect;
mod node_image;
mod output;
mod progress;
mod rehearse;
mod replay;
mod report;
mod run;
mod selection;
mod session;
mod test;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use consent::Consent;
use exit::{Failure, Status};
use output::{Output, say};
use selection::Selection;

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
    /// Upgrade a copy of your own cluster, and list what would break
    Rehearse(rehearse::RehearseArgs),
    /// Read your own cluster into a folder, without its secrets; writes nothing to it
    Capture(capture::CaptureArgs),
    /// Check scenarios and all their variants, without starting anything
    Validate {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        output: Output,
    },
    /// List the built-in scenarios
    List {
        /// List the catalogue's versions instead
        #[arg(long)]
        versions: bool,
        /// List what each driver can do instead
        #[arg(long, conflicts_with = "versions")]
        capabilities: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Judge a run again from its folder; needs no engine, and writes nothing
    Check {
        #[arg(value_name = "RUN_DIR")]
        folder: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Run every variant of every scenario, and compare it with what it expects
    // libtest's flattened arguments bring a help template that has neither the command's name nor its description.
    #[command(help_template = None, after_help = "Cases run one at a time, unless you give --test-threads.")]
    Test(test::TestArgs),
    /// Rewrite the reports of runs, and write an index of many; merges shards and needs no engine
    Report(report::ReportArgs),
    /// Try many seeds, and say how often a scenario fails and which drawn values cause it
    #[command(override_usage = "rollproof hunt [OPTIONS] <SCENARIO>")]
    Hunt(hunt::HuntArgs),
    /// Search around a scenario or a capture for runs that break it, and shrink each that is found
    #[command(override_usage = "rollproof explore [OPTIONS] --time <DURATION> <SCENARIO>")]
    Explore(explore::ExploreArgs),
    /// Repeat a run from its folder, and say whether the same invariants break
    Replay(replay::ReplayArgs),
    /// Say whether a candidate does worse than a baseline
    #[command(after_help = "Exit codes: 0 no regression, 1 regressed, 3 it cannot tell, 4 the environment failed.")]
    Gate(gate::GateArgs),
    /// Observe your own cluster while a command upgrades it
    Watch(watch::WatchArgs),
    /// Build a kind node image from the catalogue's components, and print its name
    NodeImage(node_image::NodeImageArgs),
    /// Remove the containers, networks and volumes of runs that were cut short
    Clean(clean::CleanArgs),
    /// Start a node, try what runs need of the host, and say what each lack affects and how to mend it
    Doctor(doctor::DoctorArgs),
    /// Write a commented scenario to start from
    Init {
        #[arg(default_value = ".", hide_default_value = true, help = "[default: my-upgrade.yaml]")]
        file: PathBuf,
    },
    /// Print the JSON Schema of scenarios, for editors
    Schema,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// The supervisor inside a node
    #[command(hide = true)]
    Agent,
    /// The way into a run's network from a machine that is not on it
    #[command(hide = true)]
    Relay,
    /// Runs a program with its wall clock offset as a file says
    #[command(hide = true)]
    WithClock {
        offset_file: PathBuf,
        #[arg(last = true)]
        argv: Vec<String>,
    },
    /// A stand-in inside a node
    #[command(hide = true, subcommand)]
    StandIn(rollproof_agent::stand_in::Invocation),
}

/// Runs the `rollproof` command with this process's arguments.
pub fn main() -> ExitCode {
    let status = match Cli::try_parse() {
        Ok(cli) => perform(cli.command).unwrap_or_else(Failure::report),
        // It quotes the argument.
        Err(mistake) if mistake.use_stderr() => {
            output::note(mistake.to_string().trim_end());
            Status::BadInput
        }
        Err(help) => {
            output::note_written(help.print());
            Status::Held
        }
    };
    output::all_written().map_or_else(|error| status.max(Failure::from(error).report()), |()| status).into()
}

fn perform(command: Command) -> Result<Status, Failure> {
    match command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Rehearse(arguments) => rehearse::rehearse(&arguments),
        Command::Capture(arguments) => capture::capture(&arguments),
        Command::Validate { selection, output } => inspect::validate(&selection, output),
        Command::List { versions: true, output, .. } => Ok(inspect::list_versions(output)),
        Command::List { capabilities: true, output, .. } => Ok(inspect::list_capabilities(output)),
        Command::List { output, .. } => inspect::list_scenarios(output),
        Command::Report(arguments) => report::report(&arguments),
        Command::Hunt(arguments) => hunt::hunt(&arguments),
        Command::Explore(arguments) => explore::explore(&arguments),
        Command::Replay(arguments) => replay::replay(&arguments),
        Command::Gate(arguments) => gate::gate(&arguments),
        Command::Init { file } => init::init(&file),
        Command::Schema => Ok(inspect::schema()),
        Command::Completions { shell } => Ok(completions(shell)),
        Command::Watch(arguments) => watch::watch(&arguments),
        Command::NodeImage(arguments) => node_image::build(&arguments),
        Command::Relay => rollproof_agent::server::relay().map(|()| Status::Held).map_err(Failure::from),
        Command::Check { folder, output } => inspect::check(&folder, output),
        Command::Test(arguments) => test::test(arguments),
        Command::Clean(arguments) => clean::clean(&arguments),
        Command::Doctor(arguments) => doctor::doctor(arguments),
        Command::Agent => rollproof_agent::server::main().map(|()| Status::Held).map_err(Failure::from),
        Command::WithClock { offset_file, argv } => {
            rollproof_agent::clock::launch(&offset_file, &argv).map(|never| match never {}).map_err(Failure::from)
        }
        Command::StandIn(which) => rollproof_agent::stand_in::main(which).map(|()| Status::Held).map_err(Failure::from),
    }
}

fn completions(shell: clap_complete::Shell) -> Status {
    // The generators offer hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("rollproof").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "rollproof", &mut script);
    say(String::from_utf8_lossy(&script).trim_end());
    Status::Held
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_of_test_names_and_describes_the_command() {
        for flag in ["-h", "--help"] {
            let help = Cli::try_parse_from(["rollproof", "test", flag]).map(drop).unwrap_err().to_string();
            assert!(
                help.starts_with("Run every variant") && help.contains("Usage: rollproof test [OPTIONS] [FILTER]"),
                "{help}"
            );
        }
    }

    #[test]
    fn test_takes_libtests_flags() {
        Cli::try_parse_from(["rollproof", "test", "--list", "--format", "terse", "--ignored", "--exact", "a"]).unwrap();
    }
}
