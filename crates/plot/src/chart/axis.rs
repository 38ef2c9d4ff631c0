//! An axis with round ticks and short labels, for any finite numbers.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::curve::fraction;

const MAX_INTERVALS: f64 = 9.5;
const SUFFIXES: [(i32, &str); 4] = [(12, "T"), (9, "B"), (6, "M"), (3, "k")];

#[derive(Clone, Copy)]
pub(super) struct Axis {
    low: f64,
    high: f64,
    /// The distance between ticks is 1, 2 or 5 times ten to the power of `exponent`.
    interval: f64,
    exponent: i32,
}

impl Axis {
    /// Covers the values, of which there must be one, and this share more at each end.
    pub(super) fn new(values: impl Iterator<Item = f64>, margin: f64) -> Self {
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(a, b), x| (a.min(x), b.max(x)));
        let size = low.abs().max(high.abs());
        let half = high / 2.0 - low / 2.0;
        let room = if size < 1e-280 {
            1.0
        } else if half <= 1e-10 * size {
            0.1 * size
        } else {
            2.0 * margin * half
        };
        let low = (low - room).max(f64::MIN);
        let high = (high + room).min(f64::MAX);

        let least = high / MAX_INTERVALS - low / MAX_INTERVALS;
        let exponent = least.log10().floor() as i32;
        let (interval, exponent) = [(1.0, exponent), (2.0, exponent), (5.0, exponent)]
            .into_iter()
            .map(|(digit, exponent)| (digit * 10f64.powi(exponent), exponent))
            .find(|&(interval, _)| interval >= least)
            .unwrap_or((10f64.powi(exponent + 1), exponent + 1));
        Self { low, high, interval, exponent }
    }

    pub(super) fn ticks(&self) -> Vec<f64> {
        let first = (self.low / self.interval).ceil();
        let last = (self.high / self.interval).floor();
        (first as i64..=last as i64).map(|count| count as f64 * self.interval).collect()
    }

    /// Such as `0.25`, `250k`, `1.5M` or `2e-7`, with the digits that tell ticks apart.
    pub(super) fn label(&self, tick: f64) -> String {
        let scaled = |power: i32| {
            let decimals = (power - self.exponent).max(0) as usize;
            let text = format!("{:.decimals$}", tick / 10f64.powi(power));
            if decimals == 0 {
                text
            } else {
                text.trim_end_matches('0').trim_end_matches('.').into()
            }
        };
        if tick == 0.0 {
            return "0".into();
        }
        // A tick that should be a power of ten may have been rounded to just below it.
        let power = (tick.abs().log10() + 1e-12).floor() as i32;
        if !(1e-4..1e15).contains(&self.low.abs().max(self.high.abs())) {
            return format!("{}e{power}", scaled(power));
        }
        match SUFFIXES.iter().find(|&&(unit, _)| unit <= power.min(self.exponent + 2)) {
            Some(&(unit, suffix)) => scaled(unit) + suffix,
            None => scaled(0),
        }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        from + (fraction(*value, (self.low, self.high)) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks() }
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, tick: &f64) -> String {
        self.label(*tick)
    }
}
