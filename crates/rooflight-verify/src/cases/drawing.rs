//! Shapes and layouts, drawn from a seed.

use crate::call::{Form, Recipe};
use crate::data::Noise;
use crate::placement::Arrangement::{self, Dense, Drawn};

/// At least `rank` axes. Small sizes are as likely as large ones, so many extents are 1.
pub fn shape(dice: &mut Noise, rank: usize) -> Vec<usize> {
    let rank = dice.pick(&[0, 1, 2, 2, 2, 3, 3, 4, 5, 8]).max(rank);
    let (mut shape, mut bits) = (vec![1; rank], dice.pick(&[5.0, 9.0, 12.0, 14.0, 16.0, 19.0]));
    let first = dice.below(rank);
    for left in (0..rank).rev() {
        let own = if left == 0 {
            bits * dice.between(0.7, 1.0)
        } else {
            dice.between(0.0, 2.0 * bits / (left + 1) as f64)
        };
        bits -= own;
        shape[(first + left) % rank] = (if dice.one_in(4) { own.floor() } else { own }).exp2() as usize;
    }
    shape
}

/// One that broadcasts to `shape`.
pub fn part_of(dice: &mut Noise, shape: &[usize]) -> Vec<usize> {
    let skipped = if dice.one_in(3) { dice.below(shape.len() + 1) } else { 0 };
    shape[skipped..].iter().map(|&extent| if dice.one_in(4) { 1 } else { extent }).collect()
}

pub fn laid_out(mut call: Recipe, dice: &mut Noise) -> Recipe {
    let mut arrangement = |named: &[Arrangement]| match dice.below(4) {
        0 => Dense,
        1 => dice.pick(named),
        _ => Drawn(dice.word() as u16),
    };
    let all: Vec<_> = Arrangement::all().collect();
    call.inputs.iter_mut().for_each(|input| input.arrangement = Some(arrangement(&all)));
    let into = Form::Into(arrangement(&Arrangement::WRITABLE));
    call.in_form(dice.pick(&[into, into, Form::Allocating, Form::InPlace, Form::Split]))
}
