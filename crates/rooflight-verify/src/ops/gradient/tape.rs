//! Arithmetic on single numbers that remembers its steps. A reference writes only the forward formula, and the chain
//! rule gives its gradient, along with the size of the terms that went into that.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// A number, and how large the terms were that may have cancelled in it.
#[derive(Clone, Copy, Default)]
pub struct Bounded {
    pub value: f64,
    pub size: f64,
}

impl From<f64> for Bounded {
    fn from(value: f64) -> Self {
        Self { value, size: value.abs() }
    }
}

/// For each number, its slope with respect to each of up to two earlier ones.
#[derive(Default)]
pub struct Tape(RefCell<Vec<[(usize, Bounded); 2]>>);

#[derive(Clone, Copy)]
pub struct Var<'t> {
    tape: &'t Tape,
    pub id: usize,
    pub value: f64,
    pub size: f64,
}

impl Tape {
    pub fn var(&self, value: f64) -> Var<'_> {
        self.push(value.into(), Default::default())
    }

    fn push(&self, Bounded { value, size }: Bounded, slopes: [(usize, Bounded); 2]) -> Var<'_> {
        let mut steps = self.0.borrow_mut();
        steps.push(slopes);
        Var { tape: self, id: steps.len() - 1, value, size }
    }

    /// Of the sum of these results times their upstream gradients, for each number by its id.
    pub fn gradients<'t>(&'t self, results: impl Iterator<Item = (Var<'t>, f64)>) -> Vec<Bounded> {
        let steps = self.0.borrow();
        let mut all = vec![Bounded::default(); steps.len()];
        for (result, upstream) in results {
            all[result.id].value += upstream;
            all[result.id].size += upstream.abs();
        }
        for (id, slopes) in steps.iter().enumerate().rev() {
            let own = all[id];
            for &(earlier, slope) in slopes.iter().filter(|(_, slope)| slope.size != 0.0 && own.size != 0.0) {
                all[earlier].value += own.value * slope.value;
                all[earlier].size += own.size * slope.size;
            }
        }
        all
    }
}

impl Var<'_> {
    pub fn number(self, value: f64) -> Self {
        self.tape.var(value)
    }

    /// A function of it, with its slope there.
    pub fn map(self, value: f64, slope: impl Into<Bounded>) -> Self {
        self.tape.push(value.into(), [(self.id, slope.into()), Default::default()])
    }

    /// A function of it and `other`.
    pub fn with(self, other: Self, value: f64, [first, second]: [Bounded; 2]) -> Self {
        self.tape.push(value.into(), [(self.id, first), (other.id, second)])
    }

    /// For a step that the contract makes more accurate than its terms are.
    pub fn of_size(self, size: f64) -> Self {
        Self { size, ..self }
    }

    fn sized(self) -> Bounded {
        Bounded { value: self.value, size: self.size }
    }

    pub fn exp(self) -> Self {
        self.map(self.value.exp(), self.value.exp())
    }

    pub fn ln(self) -> Self {
        self.map(self.value.ln(), self.value.recip())
    }

    pub fn powf(self, power: f64) -> Self {
        self.map(self.value.powf(power), power * self.value.powf(power - 1.0))
    }

    pub fn tanh(self) -> Self {
        self.map(self.value.tanh(), Bounded { value: self.value.cosh().powi(-2), size: 1.0 })
    }
}

/// By halves, so that f64 itself loses nothing over a long row.
pub fn total<'t>(tape: &'t Tape, terms: &[Var<'t>]) -> Var<'t> {
    match terms {
        [] => tape.var(0.0),
        [only] => *only,
        _ => total(tape, &terms[..terms.len() / 2]) + total(tape, &terms[terms.len() / 2..]),
    }
}

impl Add for Var<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.with(other, self.value + other.value, [1.0.into(); 2]).of_size(self.size + other.size)
    }
}

impl Neg for Var<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(-self.value, -1.0).of_size(self.size)
    }
}

impl Sub for Var<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(other, self.value - other.value, [1.0.into(), (-1.0).into()])
            .of_size(self.size + other.size)
    }
}

impl Mul for Var<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.with(other, self.value * other.value, [other.sized(), self.sized()])
            .of_size(self.size * other.size)
    }
}

impl Div for Var<'_> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        Mul::mul(self, other.powf(-1.0))
    }
}

impl Mul<f64> for Var<'_> {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self.map(self.value * factor, factor).of_size(self.size * factor.abs())
    }
}
