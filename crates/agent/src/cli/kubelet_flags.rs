//! The kubelet's own flags on our command line, spelled as the kubelet spells them.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};
use evictcast_formats::base::failure::Failure;
use evictcast_formats::platform::{self, GivenConfig, Platform};
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::{Key, Version};

const HEADING: &str = "Kubelet settings, which override those found";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct KubeletArgs {
    /// Settings to use in place of the kubelet's --config file: a KubeletConfiguration, or your
    /// platform's own file. The kubelet's flags are taken too, such as --eviction-hard
    #[arg(long, value_name = "FILE")]
    pub kubelet_config: Vec<PathBuf>,
    /// Write fixes for this platform, and read --kubelet-config as this platform's file
    #[arg(long, value_name = "NAME", value_parser = platform_name())]
    platform: Option<&'static Platform>,
    /// The kubelet's version, such as 1.34
    #[arg(long, value_name = "VERSION")]
    kubelet_version: Option<Version>,
    #[command(flatten)]
    flags: Flags,
}

impl KubeletArgs {
    pub fn file(&self) -> Option<&Path> {
        self.kubelet_config.first().map(PathBuf::as_path)
    }

    /// Fails if the file's platform would refuse it.
    pub fn into_overrides(self) -> Result<Overrides, Failure> {
        if self.kubelet_config.len() > 1 {
            return Err(Failure::Input(
                "--kubelet-config is given twice; only `doctor --no-host` takes several".to_owned(),
            ));
        }
        let config = self
            .file()
            .map(|path| GivenConfig::read(path, self.platform))
            .transpose()?;
        if let Some(config) = &config {
            config.check()?;
        }
        Ok(Overrides {
            config,
            ..self.without_file()
        })
    }

    pub fn without_file(&self) -> Overrides {
        Overrides {
            flags: self.flags.0.clone(),
            version: self.kubelet_version,
            platform: self.platform,
            ..Overrides::default()
        }
    }
}

pub fn platform_name() -> impl TypedValueParser<Value = &'static Platform> {
    PossibleValuesParser::new(platform::names())
        .try_map(|name| platform::named(&name).ok_or("there is no such platform"))
}

#[derive(Clone)]
struct Flags(Vec<(Key, String)>);

fn flags() -> impl Iterator<Item = (Key, &'static str)> {
    Key::ALL.iter().filter_map(|&key| Some((key, key.flag()?)))
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(flags().map(|(key, flag)| {
            let arg = Arg::new(flag)
                .long(flag)
                .action(ArgAction::Append)
                .help_heading(HEADING);
            let arg = arg.help(key.help().replace('`', ""));
            if key.is_switch() {
                let arg = arg.value_name("BOOL").num_args(0..=1);
                arg.require_equals(true).default_missing_value("true")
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
            let values = matches.get_many::<String>(flag).into_iter().flatten();
            values.map(move |value| (key, value.clone()))
        };
        Ok(Self(flags().flat_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
