//! From a prelude to a shader module that holds only what its variant runs.
//!
//! The shaders are WGSL, with four things that it lacks:
//! - `#include "file"` inserts a file once. `#include "file" as x` inserts a template, with its `operand_` and
//!   `OPERAND_` renamed for x. In `folds/` they are `fold_` and `FOLD_`.
//! - `#each code` repeats the code for each input of a program, with its `input_` and `INPUT_` renamed likewise.
//! - A loop `for (var i = 0u; i < COUNT; i++) {` from a literal to a literal or a constant of the prelude is
//!   unrolled, with `i` a constant. No driver can then leave a tile in memory for want of knowing an index. And in a
//!   rolled loop, NVIDIA's driver spends some 30 instructions a shuffle on checking that the lanes agree.
//! - A branch on a constant loses its other side before any driver sees it.
//!
//! An `alias` is replaced by what it stands for. naga would make a type of its own of it, and in MSL and HLSL an
//! array of one such type cannot be passed for an array of the other.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use naga::{Block, Expression, Handle, Literal, Statement};

use super::prelude::Prelude;
use crate::error::{Result, error};

macro_rules! shaders {
    ($($name:literal)*) => {
        &[("rooflight.wgsl", include_str!("../blocks/rooflight.wgsl")),
          ("multiply_halves.wgsl", include_str!("../blocks/multiply.wgsl")),
          $((concat!($name, ".wgsl"), include_str!(concat!("shaders/", $name, ".wgsl")))),*]
    };
}

const SHADERS: &[(&str, &str)] = shaders!(
    "band" "batches/folded" "batches/gathered" "batches/nested" "batches/recurrence" "batches/states" "casts" "circle"
    "count" "draw" "entry_plain" "entry_subgroups" "floats" "folds/butterfly" "folds/elementwise" "folds/exponentials" "folds/extreme"
    "folds/integer" "folds/linear" "folds/moments" "folds/order" "folds/position" "folds/product"
    "folds/running_exponentials" "folds/running_sum" "folds/squares" "folds/sum" "folds/team" "fused" "integers" "launch" "lines"
    "listing" "logarithms" "lookback" "map" "map_blocks" "math" "moments" "multiply_native" "normal" "operand" "part"
    "paths" "powers" "program" "reduce" "rope" "rows" "sample" "sample_cuts" "sample_heats" "sample_logits" "sample_peaks" "sample_race" "sample_rules" "sample_settings" "scan" "scan_tree"
    "seat_listed" "seat_plain" "store" "table" "tally" "team" "tile_ahead" "tile_load" "tile_store" "types" "worklists"
    "bins" "compact" "counting" "fp8" "tables" "variates"
    "chosen" "grades" "selection" "top_k" "top_k_peaks" "top_k_short"
);

/// Plain WGSL.
pub fn source(prelude: &Prelude) -> String {
    let (mut whole, mut source) = (String::new(), String::new());
    include(&prelude.text, &prelude.inputs, &mut HashSet::new(), &mut whole);
    unroll(&without_aliases(&whole).lines().collect::<Vec<_>>(), &prelude.counts, &mut source);
    source
}

pub fn module(source: &str) -> Result<naga::Module> {
    let mut module = naga::front::wgsl::parse_str(source)
        .map_err(|cause| error!(Backend, "a shader does not compile: {}", cause.emit_to_string(source)))?;

    let naga::Module { functions, constants, global_expressions, .. } = &mut module;
    for (_, naga::Function { body, expressions, named_expressions, .. }) in functions.iter_mut() {
        // A name would keep an expression whose statement has gone.
        named_expressions.clear();
        prune(body, &|condition| match &expressions[condition] {
            &Expression::Constant(constant) => truth(&global_expressions[constants[constant].init]),
            other => truth(other),
        });
    }
    naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
    Ok(module)
}

fn renamed(text: &str, placeholder: &str, name: &str) -> String {
    let [lower, upper] =
        [str::to_lowercase, str::to_uppercase].map(|case| [placeholder, name].map(|word| case(word) + "_"));
    let text = text.replace(&lower[0], &lower[1]).replace(&upper[0], &upper[1]);
    text.replace(&format!("\" as {placeholder}"), &format!("\" as {name}"))
}

fn include(text: &str, inputs: &[&str], seen: &mut HashSet<String>, whole: &mut String) {
    for line in text.lines() {
        if let Some(code) = line.strip_prefix("#each ") {
            for (number, name) in inputs.iter().enumerate() {
                let _ = writeln!(
                    whole,
                    "{}",
                    renamed(&code.replace("INPUT_NUMBER", &number.to_string()), "input", name)
                );
            }
            continue;
        }
        let Some((file, rest)) = line.strip_prefix("#include \"").and_then(|rest| rest.split_once('"'))
        else {
            let _ = writeln!(whole, "{line}");
            continue;
        };
        let (_, text) = SHADERS.iter().find(|(name, _)| *name == file).expect("every shader is in the list");
        if let Some(name) = rest.strip_prefix(" as ") {
            let placeholder = if file.starts_with("folds/") { "fold" } else { "operand" };
            include(&renamed(text, placeholder, name), inputs, seen, whole);
        } else if seen.insert(file.to_owned()) {
            include(text, inputs, seen, whole);
        }
    }
}

fn without_aliases(text: &str) -> String {
    fn declared(line: &str) -> Option<(&str, &str)> {
        line.strip_prefix("alias ")?.strip_suffix(';')?.split_once(" = ")
    }
    fn expand(code: &str, aliases: &HashMap<&str, &str>, expanded: &mut String) {
        let ends_word = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
        for piece in code.split_inclusive(ends_word) {
            let (word, after) = piece.split_at(piece.trim_end_matches(ends_word).len());
            match aliases.get(word) {
                Some(meaning) => expand(meaning, aliases, expanded),
                None => expanded.push_str(word),
            }
            expanded.push_str(after);
        }
    }
    let (aliases, mut expanded) = (text.lines().filter_map(declared).collect(), String::new());
    for line in text.lines().filter(|line| declared(line).is_none()) {
        let (code, comment) = line.split_at(line.find("//").unwrap_or(line.len()));
        expand(code, &aliases, &mut expanded);
        let _ = writeln!(expanded, "{comment}");
    }
    expanded
}

/// The variable and the range of a loop that is to be unrolled.
fn counted_loop<'a>(line: &'a str, counts: &HashMap<String, u32>) -> Option<(&'a str, std::ops::Range<u32>)> {
    let (variable, rest) = line.trim_start().strip_prefix("for (var ")?.split_once(" = ")?;
    let (start, rest) = rest.split_once(&format!("; {variable} < "))?;
    let end = rest.strip_suffix(&format!("; {variable}++) {{"))?;
    let literal = |text: &str| text.strip_suffix('u')?.parse().ok();
    Some((variable, literal(start)?..literal(end).or(counts.get(end).copied())?))
}

fn unroll(mut lines: &[&str], counts: &HashMap<String, u32>, source: &mut String) {
    while let [line, rest @ ..] = lines {
        lines = rest;
        let Some((variable, range)) = counted_loop(line, counts) else {
            let _ = writeln!(source, "{line}");
            continue;
        };
        let indent = &line[..line.len() - line.trim_start().len()];
        let end = rest.iter().position(|line| line.strip_prefix(indent) == Some("}"));
        let (body, after) = rest.split_at(end.expect("a loop ends at its own indent") + 1);
        for value in range {
            let _ = writeln!(source, "{indent}{{ const {variable} = {value}u;");
            unroll(body, counts, source);
        }
        lines = after;
    }
}

fn truth(expression: &Expression) -> Option<bool> {
    if let &Expression::Literal(Literal::Bool(truth)) = expression { Some(truth) } else { None }
}

fn prune(block: &mut Block, known: &impl Fn(Handle<Expression>) -> Option<bool>) {
    for statement in block.iter_mut() {
        if let Statement::If { condition, accept, reject } = statement
            && let Some(truth) = known(*condition)
        {
            *statement = Statement::Block(std::mem::take(if truth { accept } else { reject }));
        }
        match statement {
            Statement::Block(inner) | Statement::Loop { body: inner, .. } => prune(inner, known),
            Statement::If { accept, reject, .. } => {
                [accept, reject].into_iter().for_each(|side| prune(side, known))
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loops_of_a_known_count_are_unrolled() {
        let text = "for (var i = 1u; i < N; i++) {\n  for (var j = 0u; j < n; j++) {\n  }\n}\nend";
        let mut source = String::new();
        unroll(&text.lines().collect::<Vec<_>>(), &HashMap::from([("N".to_owned(), 3)]), &mut source);
        let turn = |i| format!("{{ const i = {i}u;\n  for (var j = 0u; j < n; j++) {{\n  }}\n}}\n");
        assert_eq!(source, turn(1) + &turn(2) + "end\n");
    }

    #[test]
    fn a_dead_branch_takes_what_only_it_uses() {
        let text = "const WANTED = false;\nvar<workgroup> spare: u32;\n\
            @compute @workgroup_size(1) fn main() { work(); }\nfn work() { if WANTED { spare = 1u; } }";
        assert!(module(text).unwrap().global_variables.is_empty());
    }

    #[test]
    fn an_alias_is_replaced_wherever_it_is_a_whole_word_of_code() {
        let text = "alias Pair = array<Word, 2>;\nalias Word = u32;\nvar Words: Pair = Pair(); // A Pair.";
        assert_eq!(without_aliases(text), "var Words: array<u32, 2> = array<u32, 2>(); // A Pair.\n");
    }
}
