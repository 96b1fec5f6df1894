//! Reads a kernel's signature, and writes the C++ that calls it.

use anyhow::{Context, Result, bail};

/// What a kernel needs of an encoder.
#[derive(Default)]
pub struct SlotNeeds {
    /// Each slot, and how it is declared.
    pub slots: Vec<(usize, SlotSpace)>,
    /// Its arguments in threadgroup memory.
    pub shared: usize,
    /// Whether its threads wait for one another.
    pub cooperates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotSpace {
    Constant,
    ReadOnly,
    Writable,
}

/// The shader, with every access to a buffer checked, and the functions that `threadgroups.rs` calls.
pub fn with_caller(source: &str, function: &str) -> Result<(String, SlotNeeds)> {
    let (_, rest) =
        source.split_once(&format!("kernel void {function}(\n")).context("there is no such kernel")?;
    let cooperates = ["metal::threadgroup_barrier(", "metal::simd_"].iter().any(|call| source.contains(call));
    let (mut signature, mut arguments) = (SlotNeeds { cooperates, ..Default::default() }, Vec::new());
    for parameter in rest.lines().map_while(|line| line.strip_prefix("  ").or(line.strip_prefix(", "))) {
        let attribute = parameter.split_once("[[").map(|(_, own)| own.trim_end_matches([']', ')']));
        arguments.push(match attribute.map(|own| own.strip_prefix("buffer(").ok_or(own)) {
            Some(Ok(slot)) => {
                let space = match parameter.split(' ').next() {
                    Some("constant") => SlotSpace::Constant,
                    _ if parameter.contains(" const&") => SlotSpace::ReadOnly,
                    _ => SlotSpace::Writable,
                };
                signature.slots.push((slot.parse()?, space));
                format!("Passed{{own->buffers[{slot}]}}")
            }
            Some(Err("threadgroup_position_in_grid")) => "{own->group[0], own->group[1], 0}".to_owned(),
            Some(Err(builtin)) => format!("{builtin}()"),
            None if parameter.starts_with("threadgroup ") => {
                signature.shared += 1;
                format!("Passed{{own->shared[{}]}}", signature.shared - 1)
            }
            None => bail!("the parameter `{parameter}` is of no known kind"),
        });
    }

    let checked = |line: &str| match line
        .strip_prefix("typedef ")
        .and_then(|own| own.strip_suffix("[1];")?.split_once(' '))
    {
        Some((element, name)) => format!("typedef emulator::Array<{element}> {name};\n"),
        None => format!("{line}\n"),
    };
    let (shader, arguments): (String, _) = (source.lines().map(checked).collect(), arguments.join(", "));
    let text = format!(
        r#"namespace {{
{shader}}}
__thread const emulator::Thread *emulator::running;
extern "C" [[gnu::visibility("default")]] void run_thread(const emulator::Thread *own) {{
    using namespace emulator;
    running = own;
    {function}({arguments});
}}
extern "C" [[gnu::visibility("default")]] void with_metals_floats(void (*work)(void *), void *context) {{
    emulator::FlushingSubnormals flushing;
    work(context);
}}
"#
    );
    Ok((text, signature))
}
