//! The kubelet's own flags on our command line, spelled as the kubelet spells them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};
use evictcast_signals::{Key, Version};

use crate::discover::settings::Overrides;
use crate::failure::Failure;
use crate::host::root::SMALL_FILE;

const HEADING: &str = "Kubelet settings, which override those found";
/// The flags that `-h` lists. `--help` lists them all.
const COMMON: [Key; 6] = [
    Key::EvictionHard,
    Key::EvictionSoft,
    Key::EvictionSoftGracePeriod,
    Key::EvictionMinimumReclaim,
    Key::TransitionPeriod,
    Key::RootDir,
];

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct KubeletArgs {
    /// A KubeletConfiguration to use in place of the kubelet's --config file
    #[arg(long, value_name = "FILE")]
    kubelet_config: Option<PathBuf>,
    /// The kubelet's version, such as 1.34
    #[arg(long, value_name = "VERSION")]
    kubelet_version: Option<Version>,
    #[command(flatten)]
    flags: Flags,
}

impl KubeletArgs {
    pub fn into_overrides(self) -> Result<Overrides, Failure> {
        let config =
            self.kubelet_config.map(|path| Ok((path.display().to_string(), read_input(&path)?)));
        Ok(Overrides {
            flags: self.flags.0,
            config: config.transpose()?,
            version: self.kubelet_version,
            runtime_root: None,
        })
    }
}

/// A file that the user named. It may be a pipe.
pub fn read_input(path: &Path) -> Result<Vec<u8>, Failure> {
    let failed = |why: String| {
        Failure::Input(crate::text::clean(format!("cannot read {}: {why}", path.display())))
    };
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(SMALL_FILE + 1).read_to_end(&mut bytes));
    match read.map_err(|error| failed(error.to_string()))? as u64 {
        0..=SMALL_FILE => Ok(bytes),
        _ => Err(failed(format!("it is over the limit of {} MiB", SMALL_FILE >> 20))),
    }
}

struct Flags(Vec<(Key, String)>);

fn flags() -> impl Iterator<Item = (Key, &'static str)> {
    Key::ALL.iter().filter_map(|&key| Some((key, key.flag()?)))
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(flags().map(|(key, flag)| {
            let arg = Arg::new(flag).long(flag).action(ArgAction::Append).help_heading(HEADING);
            let arg = arg.help(key.help().replace('`', "")).hide_short_help(!COMMON.contains(&key));
            if key.is_switch() {
                arg.value_name("BOOL")
                    .num_args(0..=1)
                    .require_equals(true)
                    .default_missing_value("true")
            } else {
                arg.value_name("VALUE").allow_negative_numbers(true)
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |(key, flag)| {
            matches
                .get_many::<String>(flag)
                .into_iter()
                .flatten()
                .map(move |value| (key, value.clone()))
        };
        Ok(Self(flags().flat_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
