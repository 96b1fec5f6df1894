//! Packs each brick's inputs for some work, and puts its outputs in their places.

use std::ops::Range;

use super::cut::{Cut, PerAxis, Strided};
use super::route::{Route, Side};
use crate::cpu::room::Room;
use crate::cpu::simd::Isa;
use crate::cpu::tuning::{BUFFER_GAP, CACHE_LINE};
use crate::plan::{Axis, Origin, Walk};

/// It has a line at each point of the axes, which a brick holds whole. That of a map is one element.
#[derive(Clone, Copy)]
pub struct Operand {
    pub origin: Origin,
    pub length: usize,
    pub step: isize,
    pub is_written: bool,
}

/// An operand's part of a brick: a line for each point.
#[derive(Clone, Copy)]
pub struct Place {
    pub origin: Origin,
    pub along: isize,
    pub across: isize,
}

pub struct Bricks {
    pub cut: Cut,
    operands: Vec<(Operand, Strided)>,
    /// Whether the lines are packed as rows, or as columns.
    walk: Walk,
}

/// For bricks of these sides, the route of each operand that cannot be used where it lies.
type Routes = (PerAxis<usize>, Vec<Option<Route>>);

impl Bricks {
    /// Of up to `most` points. `operands` are in the order of the strides.
    pub fn new<const N: usize>(axes: &[Axis<N>], operands: &[Operand], walk: Walk, most: usize) -> Self {
        let placed = |(number, &own): (usize, &Operand)| (own, Strided::new(own.origin, axes, number));
        let (operands, mut cut): (Vec<_>, _) =
            (operands.iter().enumerate().map(placed).collect(), Cut::new(axes));
        // One that broadcasts is smaller, and mostly found in cache.
        let whole = operands.iter().map(|own| own.1).filter(|own| !own.strides[..axes.len()].contains(&0));
        cut.grow(&whole.collect::<Vec<_>>(), most);
        Self { cut, operands, walk }
    }

    fn route(&self, (operand, strided): &(Operand, Strided), sides: &PerAxis<usize>) -> Option<Route> {
        let points: usize = sides.iter().product();
        let (mut pitch, step) = if self.walk == Walk::Rows { (operand.length, 1) } else { (1, points) };
        let across = (0..self.cut.rank).rev().map(move |axis| {
            let own =
                Side { length: sides[axis], strides: [strided.strides[axis], pitch as isize], picks: None };
            pitch *= own.length;
            own
        });
        // The rows of columns may be any distance apart.
        let is_dense = |side: Side| side.length == 1 || side.strides[0] == side.strides[1];
        let line = Side { length: operand.length, strides: [operand.step, step as isize], picks: None };
        let lies = across.clone().all(is_dense) && (self.walk == Walk::Columns || is_dense(line));
        (!lies).then(|| {
            let mut route = Route::default();
            route.lay(operand.origin.dtype, across.chain([line]));
            route
        })
    }

    /// Gives `work` the number of points in each of these bricks, and each operand's place.
    pub unsafe fn visit(&self, isa: Isa, numbers: Range<usize>, work: &mut dyn FnMut(usize, &[Place])) {
        let longest =
            self.operands.iter().map(|(own, _)| own.length * own.origin.dtype.size()).fold(0, usize::max);
        let pitch = (longest * self.cut.points()).next_multiple_of(CACHE_LINE) + BUFFER_GAP;
        let room = Room::new(self.operands.len() * pitch);
        let (mut known, mut places) = (Vec::<Routes>::new(), Vec::with_capacity(self.operands.len()));
        // What each buffer holds, so that an input that does not move is packed once.
        let mut held = vec![None; self.operands.len()];
        let mut bricks = numbers.map(|number| self.cut.brick(number)).peekable();
        while let Some([starts, sides]) = bricks.next() {
            let next = bricks.peek().map_or(starts, |[starts, _]| *starts);
            let ahead = |own: &Strided| {
                own.at(&next).address.addr().wrapping_sub(own.at(&starts).address.addr()) as isize
            };
            let form = known.iter().position(|routes| routes.0 == sides).unwrap_or_else(|| {
                known.push((sides, self.operands.iter().map(|own| self.route(own, &sides)).collect()));
                known.len() - 1
            });
            let (points, routed) = (sides.iter().product(), || self.operands.iter().zip(&known[form].1));
            places.clear();
            for (number, ((operand, strided), route)) in routed().enumerate() {
                let (mut origin, buffer) = (strided.at(&starts), room.address.add(number * pitch));
                if let Some(route) = route {
                    let wanted = Some((origin.address, form));
                    if !operand.is_written && std::mem::replace(&mut held[number], wanted) != wanted {
                        route.gather(isa, origin.address, buffer, ahead(strided));
                    }
                    origin.address = buffer;
                }
                places.push(match self.walk {
                    Walk::Rows => Place { origin, along: 1, across: operand.length as isize },
                    Walk::Columns if route.is_some() => Place { origin, along: points as isize, across: 1 },
                    Walk::Columns => Place { origin, along: operand.step, across: 1 },
                });
            }
            work(points, &places);
            for (((operand, strided), route), place) in routed().zip(&places) {
                if let (true, Some(route)) = (operand.is_written, route) {
                    route.scatter(isa, place.origin.address, strided.at(&starts).address, ahead(strided));
                }
            }
        }
    }
}
