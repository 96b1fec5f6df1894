//! Prints the public items in a file of rustdoc's JSON, for `scripts/interface`.

/// Nobody depends on these traits, and some come and go with the compiler.
const UNLISTED: [&str; 4] = ["Freeze", "Unpin", "UnwindSafe", "StructuralPartialEq"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let json = std::env::args().nth(1).ok_or("expected the path of rustdoc's JSON")?;
    let interface = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    for line in interface.items().map(ToString::to_string) {
        if !UNLISTED.iter().any(|name| line.contains(name)) {
            println!("{line}");
        }
    }
    Ok(())
}
