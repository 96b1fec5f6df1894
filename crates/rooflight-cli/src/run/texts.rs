//! Binds inputs and options to an op's parameters, as a call in Python does, and reads them.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rooflight::{Device, MAX_RANK};
use rooflight_signatures::{Argument, Integers, Parameter, ParameterType, Signature};

use super::input::GivenInput;
use super::literal::refuse_grouping;
use super::number::is_number;
use super::ops::usage;
use super::options::{Options, flag};

/// The text that was given for each parameter of one op.
pub struct Texts {
    pub signature: &'static Signature,
    given: BTreeMap<&'static str, String>,
}

impl Texts {
    /// Positional parameters may also be given by name, where there is such an option.
    pub fn bind(
        op: &str,
        signature: &'static Signature,
        inputs: Vec<String>,
        options: Options,
    ) -> Result<Self> {
        Self::try_bind(signature, inputs, options)
            .map_err(|problem| anyhow!("{op} {problem}; expected `{op} {}`", usage(signature)))
    }

    fn try_bind(
        signature: &'static Signature,
        inputs: Vec<String>,
        Options(mut bound): Options,
    ) -> Result<Self> {
        let takes = |name| signature.parameters.iter().any(|own| own.name == name);
        let foreign = bound.keys().find(|name| !takes(**name)).map(|name| flag(name));
        // An option that no op has arrives among the inputs, since they may start with a hyphen.
        let is_option = |text: &&String| text.starts_with('-') && !is_number(text);
        if let Some(option) = foreign.as_ref().or(inputs.iter().find(is_option)) {
            bail!("has no option {option}");
        }
        let (given, most) = (inputs.len(), signature.positional);
        ensure!(given <= most, "got {given} inputs but takes at most {most}");
        let positional = &signature.parameters[..most];
        for (&Parameter { name, .. }, text) in positional.iter().zip(inputs) {
            let earlier = bound.insert(name, text);
            ensure!(earlier.is_none(), "got {name} twice, as an input and as {}", flag(name));
        }
        if let Some(own) =
            positional.iter().find(|own| own.default.is_none() && !bound.contains_key(own.name))
        {
            bail!("is missing {}", own.name.to_uppercase());
        }
        Ok(Self { signature, given: bound })
    }

    /// What was typed, or else the default, unless that is Python's `None`. So is a `None` for any optional input.
    pub fn of(&self, parameter: &Parameter) -> Option<&str> {
        let skips = parameter.takes_none || (parameter.role().is_some() && parameter.default.is_some());
        let typed =
            self.given.get(parameter.name).filter(|text| !(skips && text.eq_ignore_ascii_case("none")));
        typed.map(String::as_str).or(parameter.default.filter(|&text| text != "None"))
    }

    fn required(&self, parameter: &Parameter) -> Result<Option<&str>> {
        let (name, text) = (parameter.name, self.of(parameter));
        ensure!(text.is_some() || parameter.takes_none, "{} is required", flag(name));
        Ok(text)
    }

    /// None for an option.
    pub fn input(&self, parameter: &Parameter, device: &Device) -> Result<Option<GivenInput>> {
        let text = self.required(parameter)?.filter(|_| parameter.role().is_some());
        text.map(|text| GivenInput::read(device, text)).transpose()
    }

    /// Absent for an input.
    pub fn option(&self, parameter: &Parameter) -> Result<Argument<'static>> {
        let Some(text) = self.required(parameter)? else { return Ok(Argument::Absent) };
        Ok(match parameter.takes {
            ParameterType::Input(_) | ParameterType::Device => Argument::Absent,
            ParameterType::Switch => Argument::Switch(parse(parameter, &text.to_lowercase(), Some)?),
            ParameterType::Float => Argument::Float(parse(parameter, text, Some)?),
            ParameterType::Integer(range) => Argument::Integer(parse(parameter, text, |value| {
                (range.0..=range.1).contains(&value).then_some(value)
            })?),
            ParameterType::Axes => Argument::Axes(list(parameter, text)?),
            ParameterType::Shape => Argument::Shape(list(parameter, text)?),
            ParameterType::Interval => Argument::Interval(parse(parameter, text, |text: String| {
                let (low, high) = text.trim_matches(['[', '(', ']', ')']).split_once(',')?;
                Some([low.trim().parse().ok()?, high.trim().parse().ok()?])
            })?),
            ParameterType::DType => Argument::DType(parse(parameter, text, Some)?),
            ParameterType::Choice(words) => Argument::Choice(parse(parameter, text, |word: String| {
                words.iter().find(|own| **own == word)
            })?),
        })
    }
}

fn parse<T: FromStr, U>(parameter: &Parameter, text: &str, accept: impl FnOnce(T) -> Option<U>) -> Result<U> {
    let value = text.trim().parse().ok().and_then(accept);
    value.with_context(|| format!("{} has {text:?}, expected {}", parameter.name, parameter.takes.expected()))
}

/// Reads `2,3`, `2x3`, `[2, 3]` or `(2, 3)`.
fn list<T: FromStr>(parameter: &Parameter, text: &str) -> Result<Integers<T>> {
    let name = parameter.name;
    ensure!(!text.is_empty(), "{name} is blank; write () for an empty list");
    let items = text.trim_start_matches(['[', '(']).trim_end_matches([']', ')']);
    refuse_grouping(items).with_context(|| format!("{name} has {text:?}"))?;
    let items = items.split_terminator([',', 'x']);
    ensure!(items.clone().count() <= MAX_RANK, "{name} is past the limit of {MAX_RANK} axes");
    items.map(|item| parse(parameter, item, Some)).collect()
}
