//! The simulated part of the corpus: busy nodes, some of which have an incident.

use serde_json::{Value, json};

use crate::node::{Dice, Node, Resource, points};

pub(crate) const MINUTE: i64 = 60;
pub(crate) const HOUR: i64 = 3600;
pub(crate) const DAY: i64 = 86_400;

/// The names of incidents on a node with no other trend and no jobs begin with this.
pub(crate) const CALM: &str = "calm";

pub(crate) struct Case {
    pub name: String,
    pub scenario: Value,
    /// When its incident begins, if it has one.
    pub onset: Option<i64>,
}

/// How the culprit's use grows.
#[derive(Clone, Copy, Debug)]
enum Shape {
    Linear,
    Quickening,
    Slowing,
    /// At a rate that changes at random, with pauses.
    Uneven,
    Stairs,
    /// Under a saw-tooth of its own, as a heap is.
    Toothed,
    /// A slow leak, which a fast one joins later.
    Joined,
}

const SHAPES: [Shape; 7] = {
    use Shape::{Joined, Linear, Quickening, Slowing, Stairs, Toothed, Uneven};
    [Linear, Quickening, Slowing, Uneven, Stairs, Toothed, Joined]
};

const RESOURCES: [Resource; 10] = {
    use Resource::{EmptyDir, Inodes, Layer, Logs, Memory, Pids, Unwatched};
    [
        Memory, Memory, Memory, Memory, Logs, EmptyDir, Layer, Unwatched, Inodes, Pids,
    ]
};

pub(crate) fn cases(seed: u64) -> Vec<Case> {
    let mut dice = Dice::new(seed);
    let mut cases = Vec::new();
    for (kind, number, shortest, longest) in [
        ("sudden", 30, 30, 12 * MINUTE),
        ("fast", 280, 15 * MINUTE, 6 * HOUR),
        ("slow", 70, 8 * HOUR, 5 * DAY),
    ] {
        for n in 0..number {
            cases.push(incident(kind, n, &mut dice, shortest, longest));
        }
    }
    for n in 0..64 {
        let (name, node) = match n % 4 {
            0 => (format!("near-{n}"), Node::steady(&mut dice, 7 * DAY)),
            _ => (
                format!("busy-{n}"),
                Node::busy(&mut dice, 7 * DAY, 0.05..0.35, None),
            ),
        };
        cases.push(Case {
            name,
            scenario: node.scenario,
            onset: None,
        });
    }
    for n in 0..70 {
        cases.push(incident(CALM, n, &mut dice, 15 * MINUTE, 5 * DAY));
    }
    for case in &mut cases {
        case.name = case.name.replacen('-', &format!("-{seed}-"), 1);
    }
    cases
}

fn incident(kind: &str, n: usize, dice: &mut Dice, shortest: i64, longest: i64) -> Case {
    let shape = SHAPES[n % SHAPES.len()];
    let resource = RESOURCES[n % RESOURCES.len()];
    let name = format!("{kind}-{n}-{resource:?}-{shape:?}").to_lowercase();
    let build_up = dice.time(shortest, longest);
    // Some agents have only just started, and most have seen less than a day.
    let onset = dice.time(10 * MINUTE, 2 * DAY);
    let duration = onset + 2 * build_up + 20 * MINUTE;
    let mut node = match kind {
        CALM => Node::calm(dice, duration, resource),
        _ => Node::busy(dice, duration, 0.1..0.45, Some(resource)),
    };
    let room = node.room(resource);

    // The share of the room that is used at each share of the build-up. It goes on to twice that.
    let pieces: u16 = dice.pick(&[12, 20, 30]);
    let uneven: Vec<f64> = (0..2 * pieces)
        .map(|_| dice.between(-0.4..2.4).max(0.0))
        .collect();
    let joins = dice.between(0.4..0.7);
    let used = |piece: u16| {
        let x = f64::from(piece) / f64::from(pieces);
        match shape {
            Shape::Linear | Shape::Toothed | Shape::Stairs => x,
            Shape::Quickening => (2.0 * x).exp_m1() / 2_f64.exp_m1(),
            Shape::Slowing => (3.0 * x).ln_1p() / 3_f64.ln_1p(),
            Shape::Uneven => uneven[..usize::from(piece)].iter().sum::<f64>() / f64::from(pieces),
            Shape::Joined => 0.25 * x + 0.75 * ((x - joins) / (1.0 - joins)).max(0.0),
        }
    };
    let step = (build_up / i64::from(pieces)).max(2);
    let corners = (0..=2 * pieces).flat_map(|piece| {
        let at = step * i64::from(piece);
        let amount = room * used(piece);
        let tread = matches!(shape, Shape::Stairs).then_some((at + step - 1, amount));
        [Some((at, amount)), tread].into_iter().flatten()
    });
    let mut curve = points(corners);
    if matches!(shape, Shape::Toothed) {
        curve["sawtooth"] = dice.sawtooth(room * 0.15, (build_up / 30).max(1), build_up / 5);
    }
    node.add(
        json!({"name": "culprit", "start": format!("{onset}s"), "use": {resource.key(): curve}}),
    );
    Case {
        name,
        scenario: node.scenario,
        onset: Some(onset),
    }
}
