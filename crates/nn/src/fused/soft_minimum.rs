use burn::tensor::Tensor;

use super::autodiff::{Input, record};

pub(crate) fn soft_minimum(values: Tensor<2>, log_probs: Tensor<2>, temperature: f32) -> Tensor<2> {
    let [rows, width] = values.dims();
    let values = Input::new(values);
    let log_probs = Input::new(log_probs);
    let all = &*values.values;
    let bonuses = &*log_probs.values;
    assert_eq!(bonuses.len(), rows);
    // A NaN counts as the least, so that it is not lost.
    let lesser = |a: usize, b: usize| if all[b] < all[a] || all[b].is_nan() { b } else { a };
    let least = |row: usize| (row * width + 1..(row + 1) * width).fold(row * width, lesser);
    let places: Vec<_> = (0..rows).map(least).collect();
    let soft = places.iter().zip(bonuses).map(|(&place, x)| all[place] - temperature * x).collect();
    record([&values, &log_probs], soft, [rows, 1], move |gradient| {
        let mut of_values = vec![0.0; rows * width];
        places.iter().zip(gradient).for_each(|(&place, &slope)| of_values[place] = slope);
        vec![of_values, gradient.iter().map(|slope| -temperature * slope).collect()]
    })
}
