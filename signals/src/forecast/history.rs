//! One signal's past at eight scales of time, in constant memory. Times are in seconds.

/// The width of a bucket at each scale. Sixteen of the last make four days.
const WIDTHS: [f64; 8] = [10.0, 30.0, 90.0, 300.0, 900.0, 2400.0, 7200.0, 21_600.0];
/// How many buckets each scale keeps.
pub const KEPT: usize = 16;

/// One reading.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub at: f64,
    pub value: f64,
}

/// The readings of one stretch of time.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    pub mean: Point,
    pub low: Point,
    pub high: Point,
}

#[derive(Clone, Debug)]
pub struct History {
    scales: [Scale; WIDTHS.len()],
}

#[derive(Clone, Debug, Default)]
struct Scale {
    width: f64,
    /// The first reading at or after this time closes the open bucket.
    ends: f64,
    /// The bucket that is filling, with a sum in place of its mean, and how many readings it has.
    open: Option<(Bucket, f64)>,
    closed: Vec<Bucket>,
}

impl Default for History {
    fn default() -> Self {
        Self { scales: WIDTHS.map(|width| Scale { width, ..Scale::default() }) }
    }
}

impl History {
    pub fn observe(&mut self, now: Point) {
        self.scales.iter_mut().for_each(|scale| scale.add(now));
    }

    /// The closed buckets of each scale, the finest scale and the oldest bucket first.
    pub fn scales(&self) -> impl Iterator<Item = &[Bucket]> {
        self.scales.iter().map(|scale| scale.closed.as_slice())
    }

    /// All the past, newest first, with each time at the finest scale that still has it.
    pub fn backwards(&self) -> impl Iterator<Item = &Bucket> {
        let mut covered = f64::MAX;
        let all = self.scales().flat_map(|buckets| buckets.iter().rev());
        all.filter(move |bucket| {
            let is_older = bucket.mean.at < covered;
            covered = covered.min(bucket.mean.at);
            is_older
        })
    }
}

impl Scale {
    fn add(&mut self, now: Point) {
        // No bucket spans a gap.
        if now.at >= self.ends + self.width {
            self.close();
        }
        let empty = Bucket { mean: Point { at: 0.0, value: 0.0 }, low: now, high: now };
        let (bucket, count) = self.open.get_or_insert((empty, 0.0));
        *count += 1.0;
        bucket.mean.at += now.at;
        bucket.mean.value += now.value;
        if now.value <= bucket.low.value {
            bucket.low = now;
        }
        if now.value >= bucket.high.value {
            bucket.high = now;
        }
        if now.at >= self.ends {
            self.close();
            self.ends = ((now.at / self.width).floor() + 1.0) * self.width;
            let oldest = now.at - self.width * (KEPT + 1) as f64;
            let expired = self.closed.iter().take_while(|bucket| bucket.mean.at <= oldest).count();
            self.closed.drain(..expired);
        }
    }

    fn close(&mut self) {
        if let Some((bucket, count)) = self.open.take() {
            if self.closed.len() == KEPT {
                self.closed.remove(0);
            }
            let mean = Point { at: bucket.mean.at / count, value: bucket.mean.value / count };
            self.closed.push(Bucket { mean, ..bucket });
        }
    }
}
