//! The options of all ops, as clap sees them. Which op takes which is in its signature.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, ArgMatches, Command};
use rooflight_signatures::{Parameter, ParameterType};

/// The text of each option that was given, by its name in Python.
pub struct Options(pub BTreeMap<&'static str, String>);

/// How an option is spelled on the command line.
pub fn flag(name: &str) -> String {
    format!("--{}", name.replace('_', "-"))
}

/// For each flag, the parameters of that name that differ in their help.
fn flags() -> Vec<Vec<&'static Parameter>> {
    let mut flags: Vec<Vec<&Parameter>> = Vec::new();
    let parameters = rooflight_signatures::all().iter().flat_map(|signature| &signature.parameters);
    for parameter in parameters.filter(|own| own.help.is_some()) {
        match flags.iter_mut().find(|namesakes| namesakes[0].name == parameter.name) {
            Some(namesakes) if namesakes.iter().any(|own| own.help == parameter.help) => {}
            Some(namesakes) => namesakes.push(parameter),
            None => flags.push(vec![parameter]),
        }
    }
    flags
}

fn arg(namesakes: Vec<&'static Parameter>) -> Arg {
    let Parameter { name, takes, default, .. } = *namesakes[0];
    let help = namesakes.iter().filter_map(|own| own.help).collect::<Vec<_>>().join(". ");
    let action = if takes == ParameterType::Axes { ArgAction::Append } else { ArgAction::Set };
    let arg = Arg::new(name).long(name.replace('_', "-")).aliases(name.contains('_').then_some(name));
    let arg = arg.help(help).help_heading("Op options").action(action);
    let value = match takes {
        ParameterType::Switch if default == Some("True") => "true|false".into(),
        ParameterType::Switch => return arg.num_args(0).default_missing_value("true"),
        ParameterType::Input(_) => "INPUT".into(),
        ParameterType::Float => "X".into(),
        ParameterType::Integer(_) => "N".into(),
        ParameterType::Interval => "LOW,HIGH".into(),
        ParameterType::Choice(words) => words.join("|"),
        other => format!("{other:?}").to_uppercase(),
    };
    arg.value_name(value).allow_hyphen_values(true)
}

impl clap::Args for Options {
    fn augment_args(command: Command) -> Command {
        command.args(flags().into_iter().map(arg))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Options {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let text = |name| Some(matches.get_many::<String>(name)?.cloned().collect::<Vec<_>>().join(","));
        Ok(Self(flags().iter().filter_map(|own| Some((own[0].name, text(own[0].name)?))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
