//! NumPy's basic indexing, which `rooflight.Tensor` and the stand-ins of a fused function share.

use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PySlice, PyTuple};
use rooflight::{Expr, Scalar, View};

use crate::errors::raise;
use crate::number::number_of;

/// What an index keeps of an array.
#[derive(Default)]
pub struct Selection {
    cuts: Vec<Cut>,
    /// The array's axes that go, and the result's that are new.
    dropped: Vec<isize>,
    added: Vec<isize>,
    shape: Vec<usize>,
    pub has_ellipsis: bool,
}

/// The indices that are kept of an axis, unless they are all of them in order.
struct Cut {
    axis: isize,
    first: isize,
    count: usize,
    step: isize,
}

impl Selection {
    pub fn of(index: &Bound<'_, PyAny>, shape: &[usize]) -> PyResult<Self> {
        let entries =
            index.cast::<PyTuple>().map_or_else(|_| vec![index.clone()], |all| all.iter().collect());
        let ellipses = entries.iter().filter(|entry| entry.is_instance_of::<PyEllipsis>()).count();
        let named = entries.iter().filter(|entry| !entry.is_none()).count() - ellipses;
        if ellipses > 1 {
            raise!(PyIndexError, "an index can have only one ellipsis");
        }
        if named > shape.len() {
            raise!(PyIndexError, "{named} indices are too many for shape {shape:?}");
        }
        let (mut selection, mut axes) = (Self::default(), (0..).zip(shape.iter().copied()));
        selection.has_ellipsis = ellipses > 0;
        for entry in entries {
            if entry.is_none() {
                selection.added.push(selection.shape.len() as isize);
                selection.shape.push(1);
            } else if entry.is_instance_of::<PyEllipsis>() {
                selection.shape.extend(axes.by_ref().take(shape.len() - named).map(|(_, extent)| extent));
            } else {
                let (axis, extent) = axes.next().expect("they have been counted");
                selection.cut(&entry, axis, extent)?;
            }
        }
        selection.shape.extend(axes.map(|(_, extent)| extent));
        Ok(selection)
    }

    fn cut(&mut self, entry: &Bound<'_, PyAny>, axis: isize, extent: usize) -> PyResult<()> {
        let signed = extent as isize;
        let (first, count, step) = if let Ok(slice) = entry.cast::<PySlice>() {
            let kept = slice.indices(signed)?;
            self.shape.push(kept.slicelength);
            (kept.start.max(0), kept.slicelength, if kept.slicelength > 1 { kept.step } else { 1 })
        } else if let Some(Scalar::Integer(_)) = number_of(entry)? {
            let Some(at) = entry.extract::<isize>().ok().filter(|at| (-signed..signed).contains(at)) else {
                raise!(PyIndexError, "index {entry} is out of range for axis {axis}, of extent {extent}");
            };
            self.dropped.push(axis);
            (at.rem_euclid(signed), 1, 1)
        } else {
            raise!(
                PyIndexError,
                "an index must be an integer, a slice, None or ..., got {}; for arrays see rl.take and rl.where",
                entry.get_type().name()?
            );
        };
        if (count, step) != (extent, 1) {
            self.cuts.push(Cut { axis, first, count, step });
        }
        Ok(())
    }

    pub fn of_view<'a>(&self, mut view: View<'a>) -> rooflight::Result<View<'a>> {
        for &Cut { axis, first, count, step } in &self.cuts {
            let reach = count.saturating_sub(1) as isize * step;
            let span = count.min(1) + reach.unsigned_abs();
            view = view.narrow(axis, (first + reach.min(0)) as usize, span)?.step_by(axis, step)?;
        }
        view.reshape(&self.shape)
    }

    pub fn of_expr<'a>(&self, values: &Expr<'a>) -> Expr<'a> {
        let values = self.cuts.iter().fold(values.clone(), |values, cut| {
            values.slice(cut.axis, cut.first as usize, cut.count, cut.step)
        });
        let values = self.dropped.iter().rfold(values, |values, &axis| values.squeeze(axis));
        self.added.iter().fold(values, |values, &axis| values.unsqueeze(axis))
    }
}
