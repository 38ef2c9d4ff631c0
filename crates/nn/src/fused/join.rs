use std::ops::Range;

use burn::tensor::Tensor;

use super::autodiff::{Input, record};

pub(crate) fn side_by_side(left: Tensor<2>, right: Tensor<2>) -> Tensor<2> {
    let [rows, left_width] = left.dims();
    let [right_rows, right_width] = right.dims();
    assert_eq!(rows, right_rows);
    let width = left_width + right_width;
    let inputs = vec![Input::new(left), Input::new(right)];
    let joined = interleave([&inputs[0].values, &inputs[1].values], [left_width, right_width]);
    let tracked = [0, 1].map(|side| inputs[side].is_tracked());
    record(&inputs, joined, [rows, width], move |gradient| {
        let part = |(place, is_tracked): (Range<usize>, bool)| {
            let mut part = vec![0.0; if is_tracked { rows * place.len() } else { 0 }];
            columns(gradient, width, place, &mut part);
            part
        };
        [0..left_width, left_width..width].into_iter().zip(tracked).map(part).collect()
    })
}

/// The columns of one matrix, then those of another.
pub(super) fn interleave(matrices: [&[f32]; 2], [left, right]: [usize; 2]) -> Vec<f32> {
    let mut joined = vec![0.0; matrices[0].len() + matrices[1].len()];
    let width = left + right;
    for (matrix, place) in matrices.into_iter().zip([0..left, left..width]) {
        for (row, part) in joined.chunks_exact_mut(width).zip(matrix.chunks_exact(place.len())) {
            copy(part, &mut row[place.clone()]);
        }
    }
    joined
}

/// Copies some columns of a matrix, for as many rows as fit.
pub(super) fn columns(matrix: &[f32], width: usize, place: Range<usize>, out: &mut [f32]) {
    for (row, part) in matrix.chunks_exact(width).zip(out.chunks_exact_mut(place.len())) {
        copy(&row[place.clone()], part);
    }
}

#[inline]
fn copy(from: &[f32], to: &mut [f32]) {
    match from {
        // The usual case for critics, and not worth a call to `memcpy`.
        [only] => to[0] = *only,
        _ => to.copy_from_slice(from),
    }
}
