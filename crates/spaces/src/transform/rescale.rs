/// Maps `[-1, 1]` onto `[low, high]`. The result stays within the bounds.
#[inline]
pub fn from_unit(unit: f64, (low, high): (f64, f64)) -> f64 {
    let value = low + 0.5 * (unit + 1.0) * (high - low);
    // Not `clamp`, which panics on NaN bounds; a NaN value passes through, to be reported.
    if value < low {
        low
    } else if value > high {
        high
    } else {
        value
    }
}

/// Maps `[low, high]` onto `[-1, 1]`. Equal bounds give 0.
#[inline]
pub fn to_unit(value: f64, (low, high): (f64, f64)) -> f64 {
    if low == high { 0.0 } else { 2.0 * (value - low) / (high - low) - 1.0 }
}
