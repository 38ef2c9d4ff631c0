use burn::tensor::Tensor;

use super::graph::{Input, record};

pub(crate) fn side_by_side(left: Tensor<2>, right: Tensor<2>) -> Tensor<2> {
    let ([rows, left_width], [right_rows, right_width]) = (left.dims(), right.dims());
    assert_eq!(rows, right_rows);
    let (width, inputs) = (left_width + right_width, vec![Input::new(left), Input::new(right)]);
    let places = [0..left_width, left_width..width];

    let mut joined = vec![0.0; rows * width];
    for (input, place) in inputs.iter().zip(&places) {
        for (row, part) in
            joined.chunks_exact_mut(width).zip(input.values.chunks_exact(place.len()))
        {
            match part {
                // The usual case for critics, and not worth a call to `memcpy`.
                [only] => row[place.start] = *only,
                _ => row[place.clone()].copy_from_slice(part),
            }
        }
    }
    let tracked = [0, 1].map(|side| inputs[side].is_tracked());
    record(inputs, joined, [rows, width], move |gradient| {
        let part = |place: &std::ops::Range<usize>| {
            gradient.chunks_exact(width).flat_map(|row| &row[place.clone()]).copied().collect()
        };
        places
            .iter()
            .zip(tracked)
            .map(|(place, tracked)| if tracked { part(place) } else { Vec::new() })
            .collect()
    })
}
