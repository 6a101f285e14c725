//! The mount table, and which filesystem holds a path.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use evictcast_formats::base::input::decode;

use super::root::{LARGE_FILE, ReadError, Root};
use crate::model::placement::MountedDisk;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub id: i32,
    pub parent: i32,
    /// The device number, as `major:minor`.
    pub number: String,
    pub point: PathBuf,
    /// The directory of the filesystem that shows at the point. A bind mount has one below `/`.
    pub root: PathBuf,
    pub fstype: String,
    /// What is mounted, such as `/dev/sda1` or a ZFS dataset.
    pub source: String,
}

impl Mount {
    /// A line of `mountinfo`. procfs's parser makes two hash maps of each line's options, which we
    /// do not need, and a node has thousands of lines.
    fn parse(line: &str) -> Option<Self> {
        // The kernel escapes a space in a path, but not every other kind of white space.
        let mut fields = line.split(' ');
        let mut next = || fields.next();
        let id = next()?;
        let parent = next()?;
        let number = next()?;
        let root = next()?;
        let point = next()?;
        let mut fields = fields.skip_while(|field| *field != "-").skip(1);
        let fstype = fields.next()?;
        let source = fields.next()?;
        let _options = fields.next()?;
        let source = if source.is_empty() { "none" } else { source };
        Some(Self {
            id: id.parse().ok()?,
            parent: parent.parse().ok()?,
            number: number.to_owned(),
            point: unescape(point).into(),
            root: unescape(root).into(),
            fstype: fstype.to_owned(),
            source: unescape(source).to_string_lossy().into_owned(),
        })
    }

    pub fn disk(&self) -> MountedDisk {
        MountedDisk {
            point: self.point.clone(),
            source: self.source.clone(),
            fstype: self.fstype.clone(),
            number: Some(self.number.clone()),
        }
    }

    pub fn is_same_filesystem(&self, other: &Self) -> bool {
        self.disk().is_same_filesystem(&other.disk())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountTable(Vec<Mount>);

impl MountTable {
    pub fn read(root: &Root, path: &Path) -> Result<Self, ReadError> {
        Self::parse(&decode(&root.read(path, LARGE_FILE)?))
            .map_err(|line| ReadError::invalid(path, format!("is garbled on line {line}")))
    }

    fn parse(text: &str) -> Result<Self, usize> {
        let lines = text
            .lines()
            .enumerate()
            .filter(|(_, line)| !line.trim().is_empty());
        lines
            .map(|(index, line)| Mount::parse(line).ok_or(index + 1))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter()
    }

    /// The mount that holds a path without symlinks: the deepest that nothing is mounted over.
    pub fn holding(&self, path: &Path) -> Option<&Mount> {
        let mut visible: Vec<&Mount> = Vec::new();
        // Comparing the lengths first rules out the pods' thousands of mounts at no cost.
        let holds = |mount: &&Mount| {
            mount.point.as_os_str().len() <= path.as_os_str().len()
                && path.starts_with(&mount.point)
        };
        for mount in self.0.iter().filter(holds) {
            // A later mount hides the earlier ones beneath its point, unless they sit on it: the
            // table does not always list a parent before its children.
            let mut stack = vec![mount.id];
            visible.retain(|earlier| {
                let sits_on_it = stack.contains(&earlier.parent);
                if sits_on_it {
                    stack.push(earlier.id);
                }
                let is_beneath = earlier.point.starts_with(&mount.point);
                sits_on_it || !is_beneath || mount.point == Path::new("/")
            });
            visible.push(mount);
        }
        visible
            .into_iter()
            .max_by_key(|mount| mount.point.components().count())
    }
}

/// Decodes the kernel's octal escapes, such as `\040` for a space.
fn unescape(text: &str) -> OsString {
    if !text.contains('\\') {
        return text.into();
    }
    let mut text = text.as_bytes();
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        text = match text {
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                rest @ ..,
            ] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return OsString::from_vec(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn source_of(path: &str, mounts: &[(i32, i32, &str)]) -> String {
        let line = |(id, parent, point): &(i32, i32, &str)| {
            format!("{id} {parent} 8:{id} / {point} rw - ext4 disk{id} rw\n")
        };
        let table = MountTable::parse(&mounts.iter().map(line).collect::<String>()).unwrap();
        table.holding(Path::new(path)).unwrap().source.clone()
    }

    #[test]
    fn only_a_space_ends_a_field() {
        let mount = Mount::parse("3 1 0:50 /x\r/var /mnt/a\x0cb rw shared:1 - tmpfs  rw").unwrap();
        assert_eq!(
            (mount.point.to_str(), mount.source.as_str()),
            (Some("/mnt/a\x0cb"), "none")
        );
    }

    #[test]
    fn the_deepest_mount_wins_by_whole_components() {
        let mounts = [(1, 0, "/"), (2, 1, "/var"), (3, 2, "/var/lib/container")];
        assert_eq!(source_of("/var/lib/containerd", &mounts), "disk2");
        assert_eq!(source_of("/var/lib/container/x", &mounts), "disk3");
    }

    #[test]
    fn a_mount_that_was_mounted_over_is_passed_by() {
        assert_eq!(
            source_of("/a/x", &[(1, 0, "/"), (2, 1, "/a"), (3, 2, "/a")]),
            "disk3"
        );
        assert_eq!(
            source_of("/a/b/x", &[(1, 0, "/"), (2, 1, "/a/b"), (3, 1, "/a")]),
            "disk3"
        );
        assert_eq!(
            source_of("/a/b/x", &[(2, 3, "/a/b"), (3, 1, "/a"), (1, 0, "/")]),
            "disk2"
        );
    }

    #[test]
    fn a_garbled_line_is_named() {
        assert_eq!(
            MountTable::parse("1 0 8:1 / / rw - ext4 a rw\n2 1 8:2 /\n"),
            Err(2)
        );
    }

    proptest! {
        #![proptest_config(evictcast_testkit::seeded())]

        #[test]
        fn a_mount_point_survives_the_kernels_escaping(name in r"[a-z0-7 \t\n\\é]{1,12}") {
            let escape = |c: char| match c {
                ' ' | '\t' | '\n' | '\\' => format!("\\{:03o}", u32::from(c)),
                _ => c.to_string(),
            };
            let point = format!("/{}", name.chars().map(escape).collect::<String>());
            let mounts = [(1, 0, "/"), (2, 1, point.as_str())];
            prop_assert_eq!(source_of(&format!("/{name}/x"), &mounts), "disk2");
        }
    }
}
