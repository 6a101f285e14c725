//! A small neural network that shares out the odds of an eviction among the [bins](super::bins).
//!
//! `training/train.py` writes its weights. Each layer has a bias for each output and a scale for
//! each input, as little-endian `f32`, and then each input's weights, as `i8`.

use super::bins::BINS;
use super::inputs::INPUTS;

static WEIGHTS: &[u8] = include_bytes!("model.bin");

/// The logarithm of each bin's odds, but for a constant.
pub fn scores(inputs: &[f32; INPUTS]) -> [f32; BINS] {
    let rest = &mut &*WEIGHTS;
    let values = hidden::<128>(rest, inputs);
    let values = hidden::<128>(rest, &values);
    let values = hidden::<96>(rest, &values);
    let values = hidden::<96>(rest, &values);
    let values = hidden::<64>(rest, &values);
    let scores = layer(rest, &values);
    debug_assert!(rest.is_empty(), "the weights are of a larger model");
    scores
}

fn hidden<const OUTPUTS: usize>(rest: &mut &[u8], inputs: &[f32]) -> [f32; OUTPUTS] {
    layer(rest, inputs).map(|sum: f32| sum.max(0.0))
}

fn layer<const OUTPUTS: usize>(rest: &mut &[u8], inputs: &[f32]) -> [f32; OUTPUTS] {
    let mut take = |bytes| rest.split_off(..bytes).expect("the weights are of a smaller model");
    let (biases, scales) = (take(4 * OUTPUTS).as_chunks().0, take(4 * inputs.len()).as_chunks().0);
    let rows = take(inputs.len() * OUTPUTS).as_chunks::<OUTPUTS>().0;

    let mut sums = std::array::from_fn(|n| f32::from_le_bytes(biases[n]));
    for ((input, scale), row) in inputs.iter().zip(scales).zip(rows) {
        if *input != 0.0 {
            let input = input * f32::from_le_bytes(*scale);
            for (sum, weight) in sums.iter_mut().zip(row) {
                *sum += input * f32::from(weight.cast_signed());
            }
        }
    }
    sums
}
