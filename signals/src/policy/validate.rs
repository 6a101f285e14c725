//! The checks of `ValidateKubeletConfiguration` and `parseResourceList` on the settings we read.

use std::collections::BTreeSet;

use super::Policy;
use super::key::Key;
use super::origin::{Origin, Refusal};
use crate::units::quantity::Quantity;
use crate::units::quoted;

const RESERVABLE: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];

pub(super) fn check(policy: &Policy) -> Vec<Refusal> {
    let mut check = Check {
        policy,
        refusals: Vec::new(),
    };
    check.image_gc();
    check.logs();
    check.enforcement();
    check.reservations();
    check.refusals
}

struct Check<'a> {
    policy: &'a Policy,
    refusals: Vec<Refusal>,
}

impl Check<'_> {
    /// Refuses a combination of settings, and blames the first of them that someone has set.
    fn refuse(&mut self, keys: &[Key], cause: String) {
        let origins = keys
            .iter()
            .map(|&key| (key, self.policy.setting(key).origin()));
        if origins
            .clone()
            .any(|(_, origin)| *origin == Origin::Unknown)
        {
            return;
        }
        if let Some((key, origin)) = origins.into_iter().find(|(_, o)| **o != Origin::Default) {
            self.refusals.push(Refusal::new(origin, key, cause));
        }
    }

    fn image_gc(&mut self) {
        let keys = [Key::ImageGcLow, Key::ImageGcHigh];
        let [low, high] = keys.map(|key| self.policy.setting(key).integer().unwrap_or_default());
        for (key, percent) in keys.into_iter().zip([low, high]) {
            if !(0..=100).contains(&percent) {
                self.refuse(&[key], format!("{percent} is out of range; write 0 to 100"));
            }
        }
        if low >= high {
            let cause = format!(
                "image GC's low threshold ({low}) is not below its high one ({high}); set both, \
                 such as 65 and 75"
            );
            self.refuse(&keys, cause);
        }

        let keys = [Key::ImageMaximumAge, Key::ImageMinimumAge];
        let ages = keys.map(|key| self.policy.setting(key).duration());
        for (key, _) in keys.into_iter().zip(ages).filter(|(_, age)| age.is_none()) {
            self.refuse(&[key], "the age is negative; write 0s or more".to_owned());
        }
        if matches!(ages, [Some(most), Some(least)] if !most.is_zero() && most <= least) {
            let cause = "an image's maximum age is not above its minimum age; raise it";
            self.refuse(&keys, cause.to_owned());
        }
    }

    fn logs(&mut self) {
        let policy = self.policy;
        if policy.uses_dockershim() {
            return;
        }
        if policy.setting(Key::LogMaxFiles).integer() < Some(2) {
            self.refuse(
                &[Key::LogMaxFiles],
                "too few log files; write 2 or more".to_owned(),
            );
        }
        if let Err(error) = policy.setting(Key::LogMaxSize).text().parse::<Quantity>() {
            self.refuse(&[Key::LogMaxSize], error.to_string());
        }
        let directory = policy.setting(Key::PodLogsDir).text();
        let is_clean = |path: &str| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        if directory != "/"
            && !(directory.is_ascii() && directory.strip_prefix('/').is_some_and(is_clean))
        {
            let advice = "write an absolute ASCII path with no trailing slash";
            self.refuse(
                &[Key::PodLogsDir],
                format!("{} is refused; {advice}", quoted(directory)),
            );
        }
    }

    fn enforcement(&mut self) {
        const KEY: Key = Key::EnforceNodeAllocatable;
        let policy = self.policy;
        let items = policy.setting(KEY).items();
        let mut seen = BTreeSet::new();
        for item in items {
            let name = item
                .strip_suffix("-reserved-compressible")
                .or(item.strip_suffix("-reserved"));
            let cgroup = match (item.as_str(), name) {
                ("pods", _) => None,
                (_, Some("kube")) => Some(Key::KubeReservedCgroup),
                (_, Some("system")) => Some(Key::SystemReservedCgroup),
                ("none", _) if items.len() == 1 => continue,
                _ => {
                    let advice = "use pods, kube-reserved and system-reserved, or none by itself";
                    self.refuse(
                        &[KEY],
                        format!("{} is not allowed here; {advice}", quoted(item)),
                    );
                    continue;
                }
            };
            if !seen.insert(name.unwrap_or(item)) {
                self.refuse(&[KEY], format!("{item} is enforced twice; list it once"));
            }
            if let Some(cgroup) = cgroup.filter(|&key| policy.setting(key).text().is_empty()) {
                self.refuse(
                    &[KEY, cgroup],
                    format!("{item} needs {}; set it", cgroup.name()),
                );
            }
            if !policy.setting(Key::CgroupsPerQos).is_on() {
                let cause = format!("enforcing {item} needs cgroupsPerQOS; enforce none instead");
                self.refuse(&[KEY, Key::CgroupsPerQos], cause);
            }
        }
    }

    fn reservations(&mut self) {
        for key in [Key::KubeReserved, Key::SystemReserved] {
            for (name, entry) in self.policy.setting(key).pairs() {
                let cause = if RESERVABLE.contains(&name) {
                    match entry.text.parse::<Quantity>() {
                        Err(error) => format!("{name}: {error}"),
                        Ok(quantity) if quantity.signum() < 0 => {
                            format!("{name}: {quantity} is negative; write 0 or more")
                        }
                        Ok(_) => continue,
                    }
                } else {
                    format!(
                        "{} cannot be reserved; use {}",
                        quoted(name),
                        RESERVABLE.join(", ")
                    )
                };
                self.refusals.push(Refusal::new(&entry.origin, key, cause));
            }
        }
    }
}
