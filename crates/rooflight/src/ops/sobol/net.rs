//! Sobol's sequence on the host, from which come the small tables that a device combines.
//!
//! A coordinate is a fraction of 32 bits. It is linear over the bits of its point's number, scrambled or not: the
//! exclusive or of a shift and of one *column* for each bit that is set. So the number can be cut into digits, with a
//! table for each.

use std::ops::Range;
use std::sync::OnceLock;

use sobol::params::JoeKuoD6;

use crate::plan::{POINT_BASE, POINT_DIGITS, PointDigits, SOBOL_BITS as BITS, Scramble, philox};

/// Those for which Joe and Kuo give direction numbers.
pub const MAX_DIMENSIONS: usize = 21_201;
pub const MAX_POINTS: u64 = 1 << BITS;

/// Some dimensions of the points before some end.
pub struct Net {
    shifts: Vec<u32>,
    /// A row of the dimensions for each bit.
    columns: Vec<u32>,
}

impl Net {
    pub fn new(scramble: Option<Scramble>, dimensions: Range<usize>, end: u64) -> Self {
        let (width, bits) = (dimensions.len(), end.next_power_of_two().ilog2() as usize);
        let mut net = Self { shifts: vec![0; width], columns: vec![0; bits * width] };
        for (place, (dimension, directions)) in
            dimensions.clone().zip(&directions(dimensions.end)[dimensions]).enumerate()
        {
            let mut words = [0; BITS];
            if let Some((seed, stream)) = scramble {
                let blocks = (dimension * BITS / 4) as u64..;
                words
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(blocks)
                    .for_each(|(four, block)| *four = philox(seed, stream, block));
            }
            net.shifts[place] = words[BITS - 1];
            // Matoušek's scramble: each digit also flips a random set of the digits after it.
            let flipped: [u32; BITS] = std::array::from_fn(|digit| (words[digit] >> 1 | 1 << 31) >> digit);
            let mut before = 0;
            for (bit, &direction) in directions[..bits].iter().enumerate() {
                let digits =
                    flipped.iter().enumerate().map(|(digit, flips)| flips * (direction << digit >> 31));
                let scrambled = digits.fold(0, |all, flips| all ^ flips);
                // The points come in the order of Gray's code, in which a bit also flips the one below.
                net.columns[bit * width + place] = scrambled ^ std::mem::replace(&mut before, scrambled);
            }
        }
        net
    }

    /// Adds a row of the dimensions for each of these numbers: its point if `shifted`, and else what it flips in another.
    pub fn push_rows(&self, table: &mut Vec<u32>, numbers: impl Iterator<Item = u64>, shifted: bool) {
        let width = self.shifts.len();
        let (mut row, mut before) = (if shifted { self.shifts.clone() } else { vec![0; width] }, 0);
        for number in numbers {
            let mut changed = number ^ std::mem::replace(&mut before, number);
            while changed != 0 {
                // A bit that has no column is set in no point that is wanted.
                let column = self.columns.chunks(width).nth(changed.trailing_zeros() as usize).unwrap_or(&[]);
                row.iter_mut().zip(column).for_each(|(word, flips)| *word ^= flips);
                changed &= changed - 1;
            }
            table.extend_from_slice(&row);
        }
    }

    /// Those of each dimension, for points that are counted from `first`. No bit of that may be set in their count.
    pub fn digits(&self, first: u64) -> Vec<PointDigits> {
        let (width, mut firsts) = (self.shifts.len(), Vec::new());
        self.push_rows(&mut firsts, [first].into_iter(), true);
        let of_dimension = |(place, first)| {
            let (mut tables, mut columns) =
                ([[0; POINT_BASE]; POINT_DIGITS], self.columns.iter().skip(place).step_by(width));
            tables[0][0] = first;
            for table in &mut tables {
                for (bit, flips) in (0..POINT_BASE.ilog2()).zip(&mut columns) {
                    let (known, later) = table.split_at_mut(1 << bit);
                    later.iter_mut().zip(known).for_each(|(word, known)| *word = *known ^ flips);
                }
            }
            tables
        };
        firsts.into_iter().enumerate().map(of_dimension).collect()
    }
}

/// Those of at least so many dimensions. To unpack them all takes a while, which most programs are spared.
pub fn directions(dimensions: usize) -> &'static [Vec<u32>] {
    static FIRST: OnceLock<Vec<Vec<u32>>> = OnceLock::new();
    static ALL: OnceLock<Vec<Vec<u32>>> = OnceLock::new();
    let of = |numbers: JoeKuoD6| sobol::Sobol::<u32>::init_direction_vals(numbers.max_dims, BITS, &numbers);
    let first = FIRST.get_or_init(|| of(JoeKuoD6::standard()));
    if dimensions <= first.len() { first } else { ALL.get_or_init(|| of(JoeKuoD6::extended())) }
}
