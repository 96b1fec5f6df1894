//! Numbers and nested lists typed on the command line.

use anyhow::{Result, bail, ensure};
use rooflight::{Cast, DType, Device, MAX_RANK, Scalar, Tensor};

use super::number::parse_number;

/// Row-major numbers that have no dtype yet.
pub struct Literal {
    pub shape: Vec<usize>,
    pub numbers: Vec<Scalar>,
}

impl Literal {
    pub fn parse(text: &str) -> Result<Self> {
        refuse_grouping(text)?;
        let mut parser = Parser { rest: text.trim(), numbers: Vec::new() };
        let shape = parser.value(0)?;
        ensure!(parser.rest.is_empty(), "expected nothing after the last ], got {}", parser.next());
        Ok(Self { shape, numbers: parser.numbers })
    }

    /// Rounds to a float dtype. A number that would become 0 or infinite, or that another dtype cannot hold, is an
    /// error.
    pub fn to_tensor(&self, device: &Device, dtype: DType) -> Result<Tensor> {
        let numbers = self.numbers.iter();
        let (cpu, shape) = (Device::cpu(), &self.shape);
        let wide = if dtype.is_float() {
            Tensor::from_slice(&cpu, &numbers.map(|number| number.to_f64()).collect::<Vec<_>>(), shape)?
        } else {
            let wrapped: Vec<_> = numbers.map(|number| number.to_integer().unwrap_or(0) as u64).collect();
            Tensor::from_slice(&cpu, &wrapped, shape)?
        };
        let rounded = Cast::to(dtype).run(&cpu, &wide)?;
        for (number, stored) in self.numbers.iter().zip(rounded.to_scalars()?) {
            let holds = match stored {
                Scalar::Float(stored) => {
                    let typed = number.to_f64();
                    stored.is_finite() == typed.is_finite() && (stored == 0.0) == (typed == 0.0)
                }
                stored => stored.to_integer() == number.to_integer(),
            };
            ensure!(holds, "a literal has {number}, which {dtype}, the dtype it takes here, cannot hold");
        }
        Ok(rounded.to_device(device)?)
    }
}

/// Nobody means two numbers by `1,024` or `1,05`.
pub fn refuse_grouping(list: &str) -> Result<()> {
    ensure!(
        !list.as_bytes().windows(3).any(|three| matches!(three, [b',', b'0', b'0'..=b'9'])),
        "a comma separates two numbers, and the second starts with 0; write 1024 or 1.05, not 1,024 or 1,05"
    );
    Ok(())
}

struct Parser<'a> {
    /// Never starts with white space.
    rest: &'a str,
    numbers: Vec<Scalar>,
}

impl<'a> Parser<'a> {
    /// Reads a number or a list, inside `depth` lists, and returns its shape.
    fn value(&mut self, depth: usize) -> Result<Vec<usize>> {
        if !self.eat("[") {
            let token = self.token();
            self.numbers.push(parse_number(token)?);
            self.eat(token);
            return Ok(Vec::new());
        }
        ensure!(depth < MAX_RANK, "it is nested deeper than the limit of {MAX_RANK} axes");
        let (mut len, mut item_shape, mut uses_commas) = (0, None, None);
        while !self.eat("]") {
            ensure!(!self.rest.is_empty(), "a ] is missing at the end");
            let shape = self.value(depth + 1)?;
            let first = item_shape.get_or_insert_with(|| shape.clone());
            ensure!(shape == *first, "it is ragged: one list has items of shapes {first:?} and {shape:?}");
            len += 1;
            // NumPy prints lists with spaces alone. A mix, as in [1,5 2,5], is more likely a mistake.
            let comma = self.eat(",");
            let is_last = self.rest.is_empty() || self.rest.starts_with(']');
            if !is_last && *uses_commas.get_or_insert(comma) != comma {
                bail!("one list is separated both by commas and by spaces, before {}", self.next());
            }
        }
        Ok([vec![len], item_shape.unwrap_or_default()].concat())
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    /// The bracket, comma or word that comes next.
    fn token(&self) -> &'a str {
        let end = self.rest.find(|c: char| c.is_whitespace() || "[],".contains(c));
        &self.rest[..end.map_or(self.rest.len(), |end| end.max(1))]
    }

    fn next(&self) -> String {
        format!("{:?}", self.token())
    }
}
