//! What can be told of the CUDA kernels from their text, with no GPU. NVRTC has no warning for it.

use std::fs;
use std::path::Path;

/// The lines that are indented under an `if`, an `else` or a loop with no braces, but follow its one statement.
fn misleading_lines(source: &str) -> Vec<&str> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let code = source.lines().filter_map(|line| line.split("//").next()).map(str::trim_end);
    let lines: Vec<_> = code.filter(|line| !line.is_empty()).collect();
    let is_head = |line: &str| {
        let word = line.trim_start().trim_start_matches("UNROLLED ").split(' ').next();
        matches!(word, Some("if" | "else" | "for" | "while")) && !line.ends_with('{')
    };
    let after_statement = |head: usize| {
        let end = (head..lines.len()).find(|&line| lines[line].ends_with([';', '{']))?;
        let next = *lines.get(end + 1).filter(|_| lines[end].ends_with(';'))?;
        (indent(next) > indent(lines[head]) && !next.trim_start().starts_with("else")).then_some(next)
    };
    (0..lines.len()).filter(|&line| is_head(lines[line])).filter_map(after_statement).collect()
}

#[test]
fn no_statement_only_looks_guarded() {
    assert_eq!(misleading_lines("if (a)\n  first();\n  second();\nthird();"), ["  second();"]);
    for folder in ["src/cuda/kernels", "src/blocks"] {
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_some_and(|extension| extension == "cu" || extension == "cuh") {
                assert_eq!(misleading_lines(&fs::read_to_string(&path).unwrap()), [""; 0], "in {path:?}");
            }
        }
    }
}
