//! The model node's disks: a ledger of what is used. A write that does not fit is cut short.

use std::collections::VecDeque;

use evictcast_signals::{DiskUsage, Observation, Resource};

use crate::scenario::node::Node;

pub(super) struct Disks<'a> {
    node: &'a Node,
    /// For each disk, everything on it.
    pub used: Vec<DiskUsage>,
    /// For each disk, what belongs to neither pods nor images.
    pub other: Vec<DiskUsage>,
    pub lingering: VecDeque<Lingering>,
}

/// Space that the runtime has yet to give back.
pub(super) struct Lingering {
    until: i64,
    pub disk: usize,
    pub held: DiskUsage,
}

pub(super) fn bytes(bytes: i64) -> DiskUsage {
    DiskUsage { bytes, inodes: 0 }
}

impl<'a> Disks<'a> {
    pub(super) fn new(node: &'a Node) -> Self {
        let empty = vec![DiskUsage::default(); node.disks.len()];
        Self {
            node,
            used: empty.clone(),
            other: empty,
            lingering: VecDeque::new(),
        }
    }

    /// Brings what an owner holds on a disk as near to `wanted` as there is room for.
    #[inline]
    pub(super) fn resize(&mut self, disk: usize, held: &mut DiskUsage, wanted: DiskUsage) {
        if *held == wanted {
            return;
        }
        let spec = &self.node.disks[disk];
        let used = &mut self.used[disk];
        let more_bytes = (wanted.bytes - held.bytes).min(spec.size - used.bytes);
        let more_inodes = (wanted.inodes - held.inodes).min(spec.inodes - used.inodes);
        for amount in [held, used] {
            amount.bytes += more_bytes;
            amount.inodes += more_inodes;
        }
    }

    pub(super) fn release(&mut self, disk: usize, mut held: DiskUsage) {
        self.resize(disk, &mut held, DiskUsage::default());
    }

    /// Releases a writable layer, which a runtime may do some time after it removes the container.
    pub(crate) fn release_layer(&mut self, now: i64, layer: DiskUsage) {
        match self.node.runtime.frees_after.unwrap_or_default().0 {
            0 => self.release(self.node.places.layers, layer),
            delay => self.lingering.push_back(Lingering {
                until: now + delay,
                disk: self.node.places.layers,
                held: layer,
            }),
        }
    }

    pub(super) fn advance(&mut self, now: i64, seed: u64) {
        while let Some(Lingering { disk, held, .. }) =
            self.lingering.pop_front_if(|space| space.until <= now)
        {
            self.release(disk, held);
        }
        for (index, disk) in self.node.disks.iter().enumerate() {
            let mut held = self.other[index];
            let stream = seed.wrapping_sub(2 * index as u64 + 10);
            let wanted = DiskUsage {
                bytes: super::whole_pages(disk.used.at(now, stream)),
                inodes: disk.inodes_used.at(now, !stream),
            };
            self.resize(index, &mut held, wanted);
            self.other[index] = held;
        }
    }

    /// Bytes and inodes.
    pub(super) fn bytes(&self, disk: usize) -> Observation {
        let capacity = self.node.disks[disk].size;
        Observation {
            available: capacity - self.used[disk].bytes,
            capacity,
        }
    }

    pub(super) fn inodes(&self, disk: usize) -> Observation {
        let capacity = self.node.disks[disk].inodes;
        Observation {
            available: capacity - self.used[disk].inodes,
            capacity,
        }
    }

    /// What has run out on a disk, if anything has.
    pub(super) fn exhausted(&self, disk: usize) -> Option<Resource> {
        let is_out = |seen: Observation| seen.capacity > 0 && seen.available == 0;
        if is_out(self.bytes(disk)) {
            Some(Resource::Storage)
        } else if is_out(self.inodes(disk)) {
            Some(Resource::Inodes)
        } else {
            None
        }
    }
}

pub(super) fn total(amounts: &[DiskUsage]) -> i64 {
    amounts.iter().map(|amount| amount.bytes).sum()
}
