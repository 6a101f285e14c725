//! What a systemd service would start: its unit, drop-ins and environment files.

pub(crate) mod words;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use evictcast_formats::systemd::{
    self, UnitSetting, env_file, is_variable_name, service_section, with_specifiers,
};
use evictcast_signals::Place;

use super::args::{Args, Word};
use crate::host::Host;
use crate::host::root::{ReadError, optional};

/// In order of precedence.
const UNIT_DIRECTORIES: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
/// More than the kernel passes to a program.
const MAX_COMMAND_BYTES: usize = 2 << 20;

pub(super) type Environment = BTreeMap<String, Word>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Service {
    pub unit: PathBuf,
    pub environment: Environment,
    pub directory: Option<PathBuf>,
    /// Lines of environment files that systemd drops: what stands for the name, and the value.
    pub dropped: Vec<(String, Word)>,
    command: Vec<Word>,
}

impl Service {
    /// The service `NAME.service`, or `None` if there is no such unit or it is masked.
    pub(super) fn load(host: &Host, name: &str) -> Result<Option<Self>, ReadError> {
        let Some(files) = unit_files(host, name)? else {
            return Ok(None);
        };
        let mut service = Self {
            unit: files[0].clone(),
            ..Self::default()
        };
        let mut environment_files = Vec::new();
        for file in &files {
            for UnitSetting { line, key, value } in service_section(&host.read_text(file)?) {
                let value = with_specifiers(&value, name);
                let place = place(file, line);
                let words = systemd::split(&value).into_iter();
                match key.as_str() {
                    "ExecStart" if value.is_empty() => service.command.clear(),
                    "ExecStart" => {
                        service.command = words.map(|word| Word::new(word, Some(&place))).collect();
                    }
                    "Environment" if value.is_empty() => service.environment.clear(),
                    "Environment" => service.environment.extend(words.filter_map(|word| {
                        let (name, value) = word.split_once('=')?;
                        Some((name.to_owned(), Word::new(value, Some(&place))))
                    })),
                    "EnvironmentFile" if value.is_empty() => environment_files.clear(),
                    "EnvironmentFile" => environment_files.push(value),
                    "WorkingDirectory" => {
                        service.directory = Some(value.trim_start_matches('-').into());
                    }
                    _ => {}
                }
            }
        }
        for pattern in &environment_files {
            service.read_environment(host, pattern)?;
        }
        service.command = service.expand(&service.command)?;
        Ok(Some(service))
    }

    fn read_environment(&mut self, host: &Host, pattern: &str) -> Result<(), ReadError> {
        let is_optional = pattern.starts_with('-');
        for file in host.glob(Path::new(pattern.trim_start_matches('-')))? {
            let read = host.read(&file);
            let bytes = if is_optional {
                optional(read)?.unwrap_or_default()
            } else {
                read?
            };
            // This avoids `decode`, because systemd takes a byte order mark for part of the first
            // name.
            for line in env_file::parse(&String::from_utf8_lossy(&bytes)) {
                let value = Word::new(line.value, Some(&place(&file, line.number)));
                if is_variable_name(&line.name) {
                    self.environment.insert(line.name, value);
                } else if !line.name.starts_with("\u{feff}#") {
                    self.dropped.push((line.name, value));
                }
            }
        }
        Ok(())
    }

    fn expand(&self, words: &[Word]) -> Result<Vec<Word>, ReadError> {
        let mut size = 0;
        let within_limit = |word: Word| {
            size += word.text.len() + 8;
            let too_long = || ReadError::invalid(&self.unit, "gives a command line of over 2 MiB");
            if size <= MAX_COMMAND_BYTES {
                Ok(word)
            } else {
                Err(too_long())
            }
        };
        words
            .iter()
            .flat_map(|word| words::expand(word, &self.environment))
            .map(within_limit)
            .collect()
    }

    /// The path and arguments of a program, which may be behind a wrapper or `sh -c`.
    pub(crate) fn start_of(&self, program: &str) -> Option<(PathBuf, Args)> {
        let find = |words: &[Word]| {
            let path = |word: &Word| {
                PathBuf::from(word.text.trim_start_matches(['-', '@', '+', '!', ':']))
            };
            let at = words.iter().position(|word| {
                !word.text.contains([' ', '=']) && path(word).ends_with(program)
            })?;
            let is_operator = |word: &&Word| {
                word.text
                    .trim_start_matches('2')
                    .starts_with(['>', '|', '&', ';'])
            };
            let arguments = words[at + 1..]
                .iter()
                .take_while(|word| !is_operator(word))
                .cloned();
            Some((path(&words[at]), Args::parse(arguments)))
        };
        find(&self.command).or_else(|| {
            let script = self
                .command
                .iter()
                .skip_while(|word| word.text != "-c")
                .nth(1)?;
            let words = words::split_at(&script.text, script.place.as_ref());
            find(&self.expand(&words).ok()?)
        })
    }
}

fn place(file: &Path, line: u64) -> Place {
    Place {
        file: file.display().to_string(),
        line: Some(line),
    }
}

/// The unit and then its drop-ins by name. Of two files with one name, only the winning one is
/// read.
fn unit_files(host: &Host, name: &str) -> Result<Option<Vec<PathBuf>>, ReadError> {
    let is_masked = |path: &Path| {
        host.link_target(path)
            .is_some_and(|to| to == Path::new("/dev/null"))
    };
    let mut unit = None;
    for path in
        UNIT_DIRECTORIES.map(|directory| Path::new(directory).join(format!("{name}.service")))
    {
        if is_masked(&path) {
            return Ok(None);
        } else if host.exists(&path)? {
            unit = Some(path);
            break;
        }
    }
    let Some(unit) = unit else { return Ok(None) };
    let mut drop_ins = BTreeMap::new();
    for directory in UNIT_DIRECTORIES {
        for path in host.glob(&Path::new(directory).join(format!("{name}.service.d/[!.]*.conf")))? {
            drop_ins
                .entry(path.file_name().map(ToOwned::to_owned))
                .or_insert(path);
        }
    }
    let drop_ins = drop_ins.into_values().filter(|path| !is_masked(path));
    Ok(Some([unit].into_iter().chain(drop_ins).collect()))
}

#[cfg(test)]
mod tests {
    use evictcast_testkit::tree::Tree;

    use super::*;
    use crate::testing::HostTree;

    fn flags(tree: &Tree) -> Option<Vec<String>> {
        let service = Service::load(&tree.host(), "kubelet").unwrap()?;
        let (_, args) = service.start_of("kubelet")?;
        let show = |flag: &crate::discover::args::Flag| {
            let value = flag.value.as_ref().unwrap();
            let place = flag.place.as_ref().unwrap();
            format!("{}={value} {place}", flag.name)
        };
        Some(args.flags.iter().map(show).collect())
    }

    #[test]
    fn drop_ins_apply_by_name_and_environment_files_beat_the_unit() {
        let unit =
            "[Service]\nEnvironmentFile=-/etc/%N.env\nEnvironmentFile=-/none\nExecStart=/old\n";
        let start =
            "\u{feff}[Service]\r\nExecStart=\r\nExecStart=/bin/kubelet \\\r\n# x\r\n $A $B -c=5%%";
        let tree = Tree::new()
            .file("/lib/systemd/system/kubelet.service", unit)
            .file("/lib/systemd/system/kubelet.service.d/10.conf", start)
            .file(
                "/lib/systemd/system/kubelet.service.d/20.conf",
                "[Service]\nExecStart=\n",
            )
            .file(
                "/run/systemd/system/kubelet.service.d/20.conf",
                "[Service]\rEnvironment=A=-a=1 B=-b=1",
            )
            .file("/etc/kubelet.env", "B=-b=2\n");
        let expected = [
            "a=1 /run/systemd/system/kubelet.service.d/20.conf:2",
            "b=2 /etc/kubelet.env:1",
            "c=5% /lib/systemd/system/kubelet.service.d/10.conf:3",
        ];
        assert_eq!(flags(&tree).unwrap(), expected);
    }

    #[test]
    fn the_program_is_found_behind_a_shell() {
        let unit = "[Service]\nEnvironment=A=-a=1\nExecStart=/bin/sh -c 'exec /bin/kubelet $$A \
                    2>&1 | tee'";
        let tree = Tree::new().file("/lib/systemd/system/kubelet.service", unit);
        assert_eq!(
            flags(&tree).unwrap(),
            ["a=1 /lib/systemd/system/kubelet.service:2"]
        );
        assert_eq!(
            flags(&tree.link("/etc/systemd/system/kubelet.service", "/dev/null")),
            None
        );
    }
}
