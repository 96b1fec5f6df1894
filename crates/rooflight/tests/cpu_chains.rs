//! The CPU keeps a large expression's values in registers, and a small one's in memory. The bits must not differ.

use rooflight::{DType, Device, Expr, Fused, Random, Result, Tensor, Unary, View};

/// Many registers' worth and some more, and pieces too small to be chained.
const LENGTH: usize = 5003;
const PIECE: usize = 1000;

/// Those that can stay in registers, and one that cannot.
const FUNCTIONS: [Unary; 11] = [
    Unary::negative(),
    Unary::abs(),
    Unary::sqrt(),
    Unary::exp(),
    Unary::log(),
    Unary::tanh(),
    Unary::sigmoid(),
    Unary::silu(),
    Unary::gelu(),
    Unary::gelu_tanh(),
    Unary::erf(),
];

/// Each op takes some of the latest values, so that they are used once, often or never.
fn arbitrary<'a>(inputs: [Expr<'a>; 3], dtype: DType, choices: &[u32]) -> Expr<'a> {
    let mut values = Vec::from(inputs);
    for &choice in choices {
        let pick =
            |shift: u32, among: usize| &values[values.len() - 1 - (choice >> shift) as usize % 61 % among];
        let (near, far) = (pick(8, 2), pick(16, values.len()));
        let (a, b) = if choice >> 31 == 0 { (near, far) } else { (far, near) };
        values.push(match choice % 13 {
            0 | 1 => a + b,
            2 | 3 => a - b,
            4 if choice & (1 << 30) == 0 => a.powi(2),
            4 => a * b,
            5 => a / b,
            6 => a.minimum(b),
            7 => a.maximum(b),
            8 => 0.75 - a,
            9 => a * 1.5,
            10 => a.unary(FUNCTIONS[(choice >> 24) as usize % FUNCTIONS.len()]),
            11 => {
                a.cast([DType::BF16, DType::F8E4M3, DType::F8E5M2][(choice >> 24) as usize % 3]).cast(dtype)
            }
            _ => a.less(b).select(b, 2.0),
        });
    }
    values.pop().expect("there are the inputs")
}

#[test]
fn a_whole_tensor_has_the_bits_of_its_pieces() -> Result<()> {
    let cpu = &Device::cpu();
    let bits = |x: &Tensor| -> Result<Vec<_>> {
        let wide = Expr::from(x).cast(DType::F32).run(cpu)?.to_vec::<f32>()?;
        Ok(wide.into_iter().map(|value| (!value.is_nan()).then_some(value.to_bits())).collect())
    };
    for seed in 0..600 {
        let dtype = [DType::F32, DType::F16, DType::BF16][seed as usize % 3];
        let choices = Random::bits(seed).run(cpu, DType::U32, &[1 + seed as usize % 29])?.to_vec::<u32>()?;
        let fill = |stream| Random::normal(seed).stream(stream).run(cpu, dtype, &[LENGTH]);
        let (x, y) = (fill(1)?, fill(2)?);
        let in_pieces_of = |piece: usize| -> Result<Tensor> {
            let mut out = fill(3)?;
            for (start, len) in (0..LENGTH).step_by(piece).map(|start| (start, piece.min(LENGTH - start))) {
                let [x, y]: [View; 2] = [x.view().narrow(0, start, len)?, y.view().narrow(0, start, len)?];
                arbitrary([Expr::target(), x.into(), y.into()], dtype, &choices)
                    .run_into(cpu, out.view_mut().narrow(0, start, len)?)?;
            }
            Ok(out)
        };
        assert!(bits(&in_pieces_of(LENGTH)?)? == bits(&in_pieces_of(PIECE)?)?, "seed {seed}");
    }
    Ok(())
}

#[test]
fn a_silu_beside_a_sigmoid_has_the_bits_that_each_has_alone() -> Result<()> {
    let cpu = &Device::cpu();
    let ends = [f64::NEG_INFINITY, -1e30, -0.0, 1e30, f64::INFINITY];
    let values: Vec<_> = (-4500..500).map(|step| f64::from(step) / 5.0).chain(ends).collect();
    let wide = Tensor::from_slice(cpu, &values, &[values.len()])?;
    for dtype in [DType::BF16, DType::F32, DType::F64] {
        let x = Expr::from(&wide).cast(dtype).run(cpu)?;
        let x = Expr::from(&x);
        for clipped in [x.clone(), x.clip(-800.0, 40.0), x.clip(-700.0, 40.0), x.clip(-800.0, 30.0)] {
            for pair in [[x.silu(), clipped.sigmoid()], [clipped.sigmoid(), x.silu()]] {
                for (together, alone) in Fused::new(pair.clone()).run(cpu)?.iter().zip(&pair) {
                    assert!(together.to_bytes()? == alone.run(cpu)?.to_bytes()?, "{dtype}");
                }
            }
        }
    }
    Ok(())
}
