//! Writes the examples that `train.py` learns from. docs/forecast.md has the method.
//!
//! Each row is of little-endian `i16`: the bin of the time to eviction, then the model's inputs,
//! with [`inputs::LIMIT`] as the largest value.

#[path = "../src/forecast/bins.rs"]
#[expect(dead_code, reason = "the engine uses the rest")]
mod bins;
mod dice;
mod episode;
#[path = "../src/forecast/history.rs"]
mod history;
mod images;
#[path = "../src/forecast/inputs.rs"]
mod inputs;
mod leak;
mod load;
mod shapes;

use std::error::Error;
use std::io::{self, BufWriter, Write};

use dice::Dice;
use episode::Episode;
use history::{History, Point};
use inputs::Question;

const PASS: f64 = 10.0;
const MINUTE: f64 = 60.0;
const HOUR: f64 = 3600.0;
const DAY: f64 = 86_400.0;

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a few weeks at most")]
fn passes(seconds: f64) -> usize {
    (seconds / PASS) as usize
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (episode, first, last): (fn(&mut Dice) -> Episode, _, _) = match args.as_slice() {
        [set, first, last] if set == "nodes" => (Episode::node, first.parse()?, last.parse()?),
        [set, first, last] if set == "shapes" => (Episode::shape, first.parse()?, last.parse()?),
        _ => return Err("give `nodes` or `shapes`, and the first and the last seed".into()),
    };
    let mut out = BufWriter::new(io::stdout().lock());
    for seed in first..=last {
        let mut dice = Dice::new(seed);
        write_rows(&episode(&mut dice), &mut dice, &mut out)?;
    }
    Ok(out.flush()?)
}

/// Plays an episode as an agent would see it, or as a replay of a coarser series would.
#[expect(clippy::cast_possible_truncation, reason = "the inputs are clamped, and the bins few")]
fn write_rows(episode: &Episode, dice: &mut Dice, out: &mut impl Write) -> io::Result<()> {
    let stride = dice.pick(&[(35, 1), (1, 2), (2, 3), (11, 6), (1, 30)]);
    let gaps = if dice.chance(0.1) { dice.wide(1e-5..1e-3) } else { 0.0 };
    let (mut history, mut resumes, mut rows, mut met) = (History::default(), 0, 0.0, None);
    for n in (0..episode.known).step_by(stride) {
        if gaps > 0.0 && n >= resumes && dice.chance(gaps) {
            resumes = n + passes(dice.wide(MINUTE..6.0 * HOUR));
        }
        if n < resumes {
            continue;
        }
        let now = Point { at: n as f64 * PASS, value: episode.headroom[n] };
        history.observe(now);
        met = (now.value < 0.0).then(|| met.unwrap_or(now.at));
        let question = Question { waited: met.map(|since| now.at - since), ..episode.question };
        // Which passes are kept must not depend on what follows them, or the odds would be skewed.
        let interest = 7.0 * stride as f64 * PASS / urgency(episode, n) / (1.0 + rows / 60.0);
        let is_open = question.waited.is_none_or(|waited| waited < question.grace);
        if is_open && dice.chance(if met.is_some() { 3.0 * interest } else { interest }) {
            rows += 1.0;
            let next = episode.evictions.get(episode.evictions.partition_point(|at| *at <= n));
            let bin = bins::position(next.map_or(f64::MAX, |at| (at - n) as f64 * PASS));
            let inputs = inputs::describe(&history, now, &question);
            let inputs = inputs.map(|input| (input / inputs::LIMIT * f32::from(i16::MAX)).round());
            for number in [bin.floor() as f32].into_iter().chain(inputs) {
                out.write_all(&(number as i16).to_le_bytes())?;
            }
        }
    }
    Ok(())
}

/// A rough time to the level in seconds, from the falls of the last minutes and hours.
fn urgency(episode: &Episode, n: usize) -> f64 {
    let headroom = episode.headroom[n];
    let times = [12, 60, 300, 1500].map(|lag| {
        let fall = episode.headroom[n.saturating_sub(lag)] - headroom - 0.7 * episode.jitter;
        let lag = lag as f64 * PASS;
        if fall > 0.005 { (lag * (headroom + 0.005) / fall).max(lag / 4.0) } else { f64::MAX }
    });
    times.into_iter().fold(DAY, f64::min).max(6.0 * MINUTE)
}
