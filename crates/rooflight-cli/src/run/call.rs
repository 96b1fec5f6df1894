//! Runs an op on what was typed for its parameters.

use anyhow::{Result, ensure};
use rooflight::{Cast, DType, Device, Domain, Layout, Scalar, Tensor};
use rooflight_signatures::{Argument, InputRole, Parameter, ParameterType, Request};

use super::arithmetic::{self, computed};
use super::input::{GivenInput, Precision, shared_dtype};
use super::texts::Texts;

/// Gives a tensor for each of the op's results.
pub fn run(texts: &Texts, device: &Device, precision: Precision) -> Result<Vec<Tensor>> {
    let signature = texts.signature;
    // A literal is cast from as wide as it was parsed, so that it is rounded once. Not every GPU has f64.
    let (cpu, is_typed) = (Device::cpu(), are_operands_typed(texts));
    let (device, precision) =
        if is_typed && signature.name == "astype" { (&cpu, Precision::Double) } else { (device, precision) };
    // Nor is a literal rounded to a float dtype that is asked of the result: only the result is.
    let asked = signature.parameters.iter().find(|own| own.name == "dtype" && own.takes_none);
    if let Some(Argument::DType(dtype)) = asked.map(|own| texts.option(own)).transpose()?
        && dtype.is_float()
        && is_typed
    {
        let wide = evaluate(texts, device, precision, true)?;
        return wide.iter().map(|result| Ok(Cast::to(dtype).run(device, result)?)).collect();
    }
    let results = evaluate(texts, device, precision, false)?;
    // A file's integers wrap, as its dtype says. Typed ones are just numbers.
    if is_typed && signature.domain == Domain::Numbers && results[0].dtype().is_integer() {
        let estimates = evaluate(texts, &cpu, Precision::Double, true)?;
        arithmetic::check_unwrapped(&results[0], &estimates[0])?;
    }
    Ok(results)
}

fn is_operand(parameter: &Parameter) -> bool {
    parameter.role() == Some(InputRole::Operand)
}

/// Whether it has operands, and all are literals.
fn are_operands_typed(texts: &Texts) -> bool {
    let operands =
        || texts.signature.parameters.iter().filter(|own| is_operand(own)).filter_map(|own| texts.of(own));
    operands().next().is_some() && operands().all(GivenInput::is_literal)
}

/// With `in_floats`, literal operands and the results are floats, whatever the op and its `dtype`.
fn evaluate(texts: &Texts, device: &Device, precision: Precision, in_floats: bool) -> Result<Vec<Tensor>> {
    let (signature, parameters) = (texts.signature, &texts.signature.parameters);
    let option = |own: &Parameter| match own.takes {
        ParameterType::DType if in_floats => Ok(Argument::Absent),
        _ => texts.option(own),
    };
    let mut values = parameters.iter().map(option).collect::<Result<Vec<_>>>()?;
    let inputs = parameters.iter().map(|own| texts.input(own, device)).collect::<Result<Vec<_>>>()?;

    let operands = parameters.iter().zip(&inputs).filter(|(own, _)| is_operand(own));
    let operands: Vec<_> = operands.filter_map(|(_, input)| input.as_ref()).collect();
    let domain = arithmetic::domain_for(signature, &operands, signature.bind(&values).named("n"))?;
    let dtype = match signature.name {
        "dequantize" => DType::I8,
        _ => precision.dtype(&operands, if in_floats { Domain::Floats } else { domain })?,
    };
    let mut lacks_tensor = operands.iter().all(|input| input.is_bare_number());

    let mut held = Vec::new();
    for (place, (parameter, input)) in parameters.iter().zip(inputs).enumerate() {
        let (Some(role), Some(input)) = (parameter.role(), input) else { continue };
        let own = literal_dtype(role, &input, dtype)?;
        let is_only_tensor = is_operand(parameter) && std::mem::take(&mut lacks_tensor);
        if parameter.takes_scalar && input.is_bare_number() && !is_only_tensor {
            values[place] = Argument::Scalar(input.numbers()[0]);
        } else {
            held.push((place, input.into_tensor(device, own)?));
        }
    }
    held.iter().for_each(|(place, tensor)| values[*place] = Argument::Input(tensor.view()));

    signature.with_op(&values, |op| {
        let mut results = Vec::new();
        // SAFETY: the op fills it, or fails and it is dropped.
        let mut allocate =
            |dtype, layout: &Layout| results.push(unsafe { Tensor::uninit(device, dtype, layout.shape()) });
        op(device, Request::Describe(&mut allocate))?;
        let mut results = results.into_iter().collect::<Result<Vec<_>, _>>()?;
        op(device, Request::Write(&mut results.iter_mut().map(Tensor::view_mut).collect::<Vec<_>>()))?;
        Ok(results)
    })?
}

/// The dtype that an input takes if it is a literal, where the operands are of `operands`.
fn literal_dtype(role: InputRole, input: &GivenInput, operands: DType) -> Result<DType> {
    let own = |domain| shared_dtype(&[input], domain);
    Ok(match role {
        InputRole::Operand => operands,
        InputRole::Condition => DType::Bool,
        InputRole::Table => computed(operands),
        InputRole::Mask => {
            let numbers = input.numbers();
            ensure!(
                numbers.is_empty() || !numbers.iter().all(|number| matches!(number, Scalar::Integer(0 | 1))),
                "a mask of 0 and 1 is ambiguous: write true and false to keep and hide, or 0.0 and 1.0 to add"
            );
            if own(Domain::All) == DType::Bool { DType::Bool } else { computed(operands) }
        }
        InputRole::Indices | InputRole::Offsets => DType::I64,
        InputRole::Limit | InputRole::Word if own(Domain::Numbers).is_integer() => own(Domain::Numbers),
        InputRole::Level | InputRole::Limit | InputRole::Word => DType::F32,
    })
}
