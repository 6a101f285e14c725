//! A node's everyday use of one thing, pass by pass. Amounts are shares of the capacity.

use std::f64::consts::TAU;
use std::ops::Range;

use crate::dice::Dice;
use crate::{DAY, HOUR, MINUTE, PASS, passes};

pub struct Load<'a> {
    pub used: Vec<f64>,
    /// The use if every part were at its highest at once.
    pub peak: f64,
    /// How much of that comes and goes within minutes.
    pub jitter: f64,
    dice: &'a mut Dice,
}

impl<'a> Load<'a> {
    pub fn new(dice: &'a mut Dice, duration: f64) -> Self {
        Self { used: vec![0.0; passes(duration)], peak: 0.0, jitter: 0.0, dice }
    }

    /// Each part is now and then absent, and now and then larger than usual.
    fn size(&mut self, usual: Range<f64>) -> f64 {
        self.dice.even(usual) * self.dice.pick(&[(2, 0.0), (17, 1.0), (1, 1.6)])
    }

    fn add(&mut self, peak: f64, mut share: impl FnMut(f64, &mut Dice) -> f64) {
        self.peak += peak;
        for (n, used) in self.used.iter_mut().enumerate().filter(|_| peak > 0.0) {
            *used += peak * share(n as f64 * PASS, self.dice);
        }
    }

    /// A part that goes in straight lines, from each corner to the next.
    fn add_line(&mut self, peak: f64, step: f64, mut corner: impl FnMut(f64, &mut Dice) -> f64) {
        let mut ends = -self.dice.even(0.0..step);
        let (mut from, mut to) = (0.0, corner(ends, self.dice));
        self.add(peak, |at, dice| {
            while at >= ends {
                ends += step;
                (from, to) = (to, corner(ends, dice));
            }
            to + (from - to) * (ends - at) / step
        });
    }

    pub fn noise(&mut self, width: Range<f64>) {
        let width = self.size(width);
        self.jitter += width;
        self.add(width, |_, dice| dice.even(0.0..1.0));
    }

    /// A heap that is collected, or a log that is rotated.
    pub fn teeth(&mut self, height: Range<f64>, period: Range<f64>) {
        let (height, period) = (self.size(height), self.dice.wide(period));
        let mut phase = self.dice.even(0.0..1.0);
        self.jitter += if period < HOUR { height } else { 0.0 };
        self.add(height, |_, _| {
            phase += PASS / period - f64::from(u8::from(phase + PASS / period >= 1.0));
            phase
        });
    }

    pub fn daily(&mut self, height: Range<f64>) {
        let height = self.size(height);
        let [phase, other] = [(); 2].map(|()| self.dice.even(0.0..TAU));
        let lopsided = self.dice.pick(&[(4, 0.0), (1, 0.5)]) * self.dice.even(0.0..1.0);
        self.add_line(height, 10.0 * MINUTE, |at, _| {
            let angle = TAU * at / DAY;
            let wave = (angle + phase).sin() + lopsided * (2.0 * angle + other).sin();
            0.5 + 0.5 * wave / (1.0 + lopsided)
        });
    }

    /// A random walk between two bounds.
    pub fn drift(&mut self, width: Range<f64>, step: Range<f64>) {
        let (width, step) = (self.size(width), self.dice.wide(step));
        let (mut share, stride) = (self.dice.even(0.0..1.0), self.dice.even(0.08..0.22));
        self.add_line(width, step, |_, dice| {
            share = (share + dice.even(-stride..stride)).clamp(0.0, 1.0);
            share
        });
    }

    /// Noise that remembers itself for a while.
    pub fn swell(&mut self, width: Range<f64>, memory: Range<f64>) {
        let (width, memory) = (self.dice.wide(width), self.dice.wide(memory));
        let mut offset = 0.0;
        self.add_line(width, memory / 4.0, |_, dice| {
            offset = 0.8 * offset + 0.1 * dice.normal();
            (0.5 + offset).clamp(0.0, 1.0)
        });
    }

    /// Pods that come and go.
    pub fn steps(&mut self, width: Range<f64>) {
        let (width, every) = (self.dice.wide(width), self.dice.wide(20.0 * MINUTE..2.0 * DAY));
        let (mut share, mut next) = (0.0, 0.0);
        self.add(width, |at, dice| {
            if at >= next {
                (share, next) = (dice.even(0.0..1.0), at + every * dice.wide(0.1..3.0));
            }
            share
        });
    }

    /// Jobs that ramp up, hold and end: alike and on a schedule, or each different.
    pub fn jobs(&mut self, largest: Range<f64>, ramps: Range<f64>) {
        let (largest, usual) = (self.size(largest), self.dice.wide(ramps.clone()));
        let odd = self.dice.wide(15.0 * MINUTE..DAY);
        let period = self.dice.pick(&[(8, 0.0), (3, HOUR), (3, 6.0 * HOUR), (3, DAY), (3, odd)]);
        let mut next = self.dice.wide(MINUTE..if period > 0.0 { period } else { DAY });
        let (mut start, mut ramp, mut ends, mut share) = (0.0, 1.0, 0.0, 0.0);
        self.add(largest, |at, dice| {
            if at >= next {
                (ramp, share) = match period > 0.0 {
                    true => (usual * dice.even(0.8..1.25), dice.even(0.85..1.0)),
                    false => (dice.wide(ramps.clone()), dice.even(0.2..1.0)),
                };
                (start, ends) = (next, next + ramp + dice.wide(0.5 * MINUTE..35.0 * MINUTE));
                next = match period > 0.0 {
                    true => start + ((ends + 2.0 * MINUTE - start) / period).ceil() * period,
                    false => ends + dice.wide(20.0 * MINUTE..DAY),
                };
            }
            if at < ends { share * ((at - start) / ramp).min(1.0) } else { 0.0 }
        });
    }

    /// A cache that fills, is emptied and fills again, at an uneven pace and perhaps up to a cap.
    pub fn refills(&mut self, height: Range<f64>) {
        let (height, period) = (self.dice.wide(height), self.dice.wide(10.0 * MINUTE..2.0 * DAY));
        let [spread, bend] = [0.02..0.6, 0.5..1.5].map(|range| self.dice.wide(range));
        let cap = self.dice.pick(&[(1, 1.0), (1, 0.7), (1, 0.3)]);
        let (mut start, mut lasts, mut from, mut to) = (0.0, 0.0, 0.0, 0.0);
        self.add(height, |at, dice| {
            if at >= start + lasts {
                (start, lasts) = (at, period * (spread * dice.normal()).exp());
                from = dice.even(0.0..spread);
                to = if cap < 1.0 { 1.0 } else { 1.0 - dice.even(0.0..spread) };
            }
            from + (to - from) * ((at - start) / lasts / cap).min(1.0).powf(bend)
        });
    }
}
