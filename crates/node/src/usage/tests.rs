//! Deleted files need a running kernel, so they are tested on this one.

use std::io::Write;

use crate::discover::disks::Mounts;
use crate::host::Host;

#[test]
fn a_deleted_file_that_is_open_twice_counts_once() {
    let host = Host::new("/".as_ref());
    let directory = tempfile::tempdir().unwrap();
    let mut file = tempfile::tempfile_in(&directory).unwrap();
    let noise = (0..3 << 20).map(|n: u32| n.wrapping_mul(2_654_435_761).to_be_bytes()[0]);
    file.write_all(&noise.collect::<Vec<_>>()).unwrap();
    file.sync_all().unwrap();
    let _again = file.try_clone().unwrap();

    let mount = Mounts::of_host(&host)
        .locate(directory.path())
        .unwrap()
        .mount;
    let files = super::deleted::find(host.root(), &mount).unwrap().files;
    let expected = files
        .iter()
        .filter(|(holder, _)| holder.ends_with(&format!("pid {}", std::process::id())));
    let sizes: Vec<_> = expected
        .map(|(_, usage)| usage.bytes >> 20)
        .filter(|mib| *mib > 0)
        .collect();
    assert_eq!(sizes, [3]);
}
