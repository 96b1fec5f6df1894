//! A tensor as text.

use crate::{DType, Result, Scalar, Tensor};

/// A larger array shows only the edges of each axis.
const MOST_SHOWN: usize = 1000;
const WIDEST_EDGE: usize = 3;
const LINE_WIDTH: usize = 100;
const GAP: &str = "...";

impl Tensor {
    /// Waits for its device, and lays its elements out as NumPy prints them. Of over 1,000, it shows the edges.
    ///
    /// ```
    /// # use rooflight::{Device, Tensor};
    /// let x = Tensor::from_slice(&Device::best(), &[0.5f32, 10.0, -2.0, 0.25], &[2, 2])?;
    /// assert_eq!(x.preview()?, "[[ 0.5 , 10.0 ],\n [-2.0 ,  0.25]]");
    /// # Ok::<(), rooflight::Error>(())
    /// ```
    pub fn preview(&self) -> Result<String> {
        let (dtype, bytes, axes) = (self.dtype(), self.to_bytes()?, shown_indices(self.shape()));
        if bytes.is_empty() {
            return Ok("[]".into());
        }
        let flat = axes.iter().zip(self.shape()).fold(vec![0], |outer: Vec<usize>, (shown, extent)| {
            let within = |outer: usize| shown.iter().flatten().map(move |index| outer * extent + index);
            outer.into_iter().flat_map(within).collect()
        });
        let element =
            |index: usize| Scalar::from_bytes(&bytes[index * dtype.size()..][..dtype.size()], dtype);
        let cells = aligned(flat.into_iter().map(|index| format_number(element(index), dtype)).collect());
        Ok(nested(&axes, 0, &mut cells.into_iter()))
    }
}

/// For each axis, the indices to print, with `None` for the gap between its edges.
fn shown_indices(shape: &[usize]) -> Vec<Vec<Option<usize>>> {
    let count = |edge: usize| shape.iter().map(|&extent| extent.min(2 * edge)).product::<usize>();
    let mut edges = [MOST_SHOWN].into_iter().chain((2..=WIDEST_EDGE).rev());
    let edge = edges.find(|&edge| count(edge) <= MOST_SHOWN).unwrap_or(1);
    let shown = |&extent: &usize| {
        if extent <= 2 * edge {
            return (0..extent).map(Some).collect();
        }
        (0..edge).map(Some).chain([None]).chain((extent - edge..extent).map(Some)).collect()
    };
    shape.iter().map(shown).collect()
}

/// Floats get the fewest digits that identify them: halves as an f32, since 8192 in bf16 would be 8200.
fn format_number(number: Scalar, dtype: DType) -> String {
    match number {
        Scalar::Float(value) if value.is_nan() => "nan".into(),
        Scalar::Float(value) if value.is_finite() && dtype != DType::F64 => {
            format!("{:?}", value as f32)
        }
        number => number.to_string(),
    }
}

/// Pads the cells to one width, with their decimal points in line.
fn aligned(cells: Vec<String>) -> Vec<String> {
    let parts =
        || cells.iter().map(|cell| cell.split_at(cell.find('.').or(cell.rfind("e-")).unwrap_or(cell.len())));
    let left = parts().map(|(whole, _)| whole.len()).max().unwrap_or(0);
    let right = parts().map(|(_, fraction)| fraction.len()).max().unwrap_or(0);
    parts().map(|(whole, fraction)| format!("{whole:>left$}{fraction:<right$}")).collect()
}

/// Lays out the next cells as a list over `axes`, inside `depth` brackets.
fn nested(axes: &[Vec<Option<usize>>], depth: usize, cells: &mut impl Iterator<Item = String>) -> String {
    let Some((shown, inner)) = axes.split_first() else { return cells.next().unwrap_or_default() };
    let indent = " ".repeat(depth + 1);
    let items: Vec<_> =
        shown.iter().map(|index| index.map_or(GAP.into(), |_| nested(inner, depth + 1, cells))).collect();
    if !inner.is_empty() {
        return format!("[{}]", items.join(&format!(",{}{indent}", "\n".repeat(inner.len()))));
    }
    let per_line =
        if shown.contains(&None) { items.len() } else { (LINE_WIDTH - depth) / (items[0].len() + 2) };
    let lines: Vec<_> = items.chunks(per_line).map(|line| line.join(", ")).collect();
    format!("[{}]", lines.join(&format!(",\n{indent}")))
}
