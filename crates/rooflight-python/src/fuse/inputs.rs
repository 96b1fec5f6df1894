//! The part of a tape that some results depend on, with its arrays borrowed.

use std::ops::Range;

use pyo3::prelude::*;
use rooflight::{Expr, Tensor, View};

use crate::call::{Invocation, Object};
use crate::devices::DEFAULT_STREAM;
use crate::errors::{OrRaise, raise};
use crate::trace::tape::{Built, Fill, Id, Node, Source, Tape};

/// A range of each axis of the values. Those before the first that has several elements have one, and those after
/// it are whole, so it is a run of each draw's stream.
pub type Window = [Range<usize>];

pub struct Inputs<'a> {
    pub tape: &'a Tape,
    /// The elements of the arrays and lists, and of the nodes that have been `stored`.
    views: Vec<(Id, View<'static>)>,
    stored: Vec<Tensor>,
}

impl<'a> Inputs<'a> {
    /// Borrows what is `needed`, for as long as the call lives.
    #[inline(always)]
    pub fn borrow<'py>(
        py: Python<'py>,
        tape: &'a Tape,
        needed: &[bool],
        outs: &'a [Option<Object<'py>>],
    ) -> PyResult<(Invocation<'a, 'py>, Self)> {
        let sources = || tape.sources().filter(|&(id, _)| needed[id]);
        let arrays = || {
            sources().filter_map(|(id, source)| match source {
                Source::Array(array) | Source::List(array) => Some((id, array.bind(py))),
                _ => None,
            })
        };
        let homes =
            || sources().filter_map(|(_, own)| if let Source::Fill(fill) = own { fill.home } else { None });

        let given: Vec<_> = arrays().map(|(_, array)| Some(array)).collect();
        let mut call = Invocation::new(py, &given, outs)?;
        if let Some(home) = homes().next().filter(|_| !call.has_arrays()) {
            call = Invocation::on(py, home, DEFAULT_STREAM)?;
        }
        if homes().any(|home| home != call.home()) {
            raise!(PyValueError, "fuse: a draw asks for another device than the expression runs on");
        }
        let mut views = Vec::with_capacity(given.len());
        for (id, array) in arrays() {
            views.push((id, call.view("an operand", array, None)?));
        }
        Ok((call, Self { tape, views, stored: Vec::new() }))
    }

    /// From now on the node is read from this tensor.
    pub fn store(&mut self, id: Id, tensor: Tensor) -> PyResult<()> {
        let view = tensor.view();
        // SAFETY: the tensor lives as long as the view, and nothing writes to it.
        let view = unsafe { View::from_ptr(tensor.device(), view.as_ptr(), view.dtype(), *view.layout()) };
        self.views.push((id, view.or_raise()?));
        self.stored.push(tensor);
        Ok(())
    }

    pub fn view(&self, id: Id) -> Option<View<'static>> {
        self.views.iter().find(|(own, _)| *own == id).map(|&(_, view)| view)
    }

    /// The nodes that are `needed`. The arrays and draws are narrowed to their `window`, if that has any axes.
    pub fn build<'b, 'w>(
        &'b self,
        needed: &'b [bool],
        window: impl Fn(Id) -> &'w Window,
    ) -> PyResult<Built<'b>> {
        self.tape.build(needed, None, |id, node| {
            Ok(Some(match (self.view(id), node) {
                (Some(whole), _) => {
                    let narrowed = within(window(id), whole.shape()).try_fold(whole, |view, (axis, part)| {
                        view.narrow(axis as isize, part.start, part.len())
                    });
                    narrowed.or_raise()?.into()
                }
                (_, Node::Source(Source::Fill(fill))) => drawn(fill, window(id)),
                (_, Node::Source(_)) => {
                    raise!(PyValueError, "a simulation's state and draws have no meaning in a fused function")
                }
                _ => return Ok(None),
            }))
        })
    }

    /// For each node, whether `results` need it, now that some are stored.
    pub fn needed_by(&self, results: &[Id]) -> Vec<bool> {
        self.tape.needed_by(results, |user, _| self.view(user).is_none())
    }

    /// All of one node's values.
    pub fn expr(&self, id: Id) -> PyResult<Expr<'static>> {
        Ok(self.build(&self.needed_by(&[id]), |_| &[])?.expr(id).clone())
    }
}

/// The window's range on each axis of an operand, but for those along which it broadcasts.
fn within<'a>(window: &'a Window, shape: &'a [usize]) -> impl Iterator<Item = (usize, &'a Range<usize>)> {
    (0..shape.len()).rev().zip(window.iter().rev()).filter(|&(axis, _)| shape[axis] != 1)
}

fn drawn(fill: &Fill, window: &Window) -> Expr<'static> {
    let (mut shape, mut offset) = (fill.shape.clone(), fill.offset);
    for (axis, part) in within(window, &fill.shape) {
        offset += (part.start * fill.shape[axis + 1..].iter().product::<usize>()) as u64;
        shape[axis] = part.len();
    }
    Expr::random(fill.op.offset(offset), fill.dtype, &shape)
}
