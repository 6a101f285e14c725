//! The model node's disks: a ledger of what is used. A write that does not fit is cut short.

use std::collections::VecDeque;

use evictcast_signals::DiskUsage;
use evictcast_signals::Observation;
use evictcast_signals::Resource;

use crate::scenario::node::Node;

pub struct Disks<'a> {
    node: &'a Node,
    /// For each disk, everything on it.
    pub used: Vec<DiskUsage>,
    /// For each disk, what belongs to neither pods nor images.
    pub other: Vec<DiskUsage>,
    /// The time, the disk and the amount of space that the runtime has yet to give back.
    pub lingering: VecDeque<(i64, usize, DiskUsage)>,
}

pub fn bytes(bytes: i64) -> DiskUsage {
    DiskUsage { bytes, inodes: 0 }
}

impl<'a> Disks<'a> {
    pub fn new(node: &'a Node) -> Self {
        let empty = vec![DiskUsage::default(); node.disks.len()];
        Self { node, used: empty.clone(), other: empty, lingering: VecDeque::new() }
    }

    /// Brings what an owner holds on a disk as near to `wanted` as there is room for.
    #[inline]
    pub fn resize(&mut self, disk: usize, held: &mut DiskUsage, wanted: DiskUsage) {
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

    pub fn release(&mut self, disk: usize, mut held: DiskUsage) {
        self.resize(disk, &mut held, DiskUsage::default());
    }

    /// Releases a writable layer, which a runtime may do some time after it removes the container.
    pub fn release_layer(&mut self, now: i64, layer: DiskUsage) {
        match self.node.runtime.frees_after.unwrap_or_default().0 {
            0 => self.release(self.node.places.layers, layer),
            delay => self.lingering.push_back((now + delay, self.node.places.layers, layer)),
        }
    }

    pub fn advance(&mut self, now: i64, seed: u64) {
        while let Some((_, disk, held)) = self.lingering.pop_front_if(|(at, ..)| *at <= now) {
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
    pub fn observe(&self, disk: usize) -> [Observation; 2] {
        let spec = &self.node.disks[disk];
        let used = self.used[disk];
        [(spec.size, used.bytes), (spec.inodes, used.inodes)]
            .map(|(capacity, used)| Observation { available: capacity - used, capacity })
    }

    /// What has run out on a disk, if anything has.
    pub fn exhausted(&self, disk: usize) -> Option<Resource> {
        let is_out = |seen: &Observation| seen.capacity > 0 && seen.available == 0;
        Some([Resource::Storage, Resource::Inodes][self.observe(disk).iter().position(is_out)?])
    }
}

pub fn total(amounts: &[DiskUsage]) -> i64 {
    amounts.iter().map(|amount| amount.bytes).sum()
}
