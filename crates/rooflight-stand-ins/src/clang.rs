//! Compiles MSL as C++, with the headers in `include/`.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cache::{cache_folder, name_by_hash};

const INCLUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/include");
const HEADERS: [&str; 2] = [include_str!("include/metal_stdlib"), include_str!("include/emulator.h")];
/// MSL has no doubles, so its literals are floats. `__declspec` gives vectors their swizzles.
const FLAGS: &str = "-std=c++14 -Xclang -cl-single-precision-constant -fdeclspec -march=native -fPIC -fwrapv \
                     -fno-exceptions -fno-strict-aliasing -fvisibility=hidden -w";

/// What the compiler may do with floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maths {
    /// Fuse a product with a sum in one expression, and nothing else.
    Safe,
    /// Regroup, and assume that nothing is NaN or infinite.
    Fast,
}

/// clang 15 or later: `clang++`, or what `ROOFLIGHT_CLANG` names.
pub struct Clang {
    program: OsString,
    flags: Vec<&'static str>,
    /// For what this compiler makes of these headers with these flags.
    folder: PathBuf,
}

impl Clang {
    /// Compiles the headers, unless an earlier run has.
    pub fn new(maths: Maths) -> Result<Self> {
        let program = std::env::var_os("ROOFLIGHT_CLANG").unwrap_or("clang++".into());
        let version = Command::new(&program).arg("--version").output();
        let version = version
            .with_context(|| format!("cannot run {program:?}; install clang, or set ROOFLIGHT_CLANG"))?;
        let own = if maths == Maths::Safe { ["-O0", "-ffp-contract=on"] } else { ["-O1", "-ffast-math"] };
        let flags: Vec<_> = FLAGS.split_whitespace().chain(own).collect();
        let folder = cache_folder().join(name_by_hash((version.stdout, &flags, INCLUDE, HEADERS)));
        std::fs::create_dir_all(&folder)?;
        let clang = Self { program, flags, folder };
        // By their text, since their times change with every checkout.
        let header = "-x c++-header -fpch-instantiate-templates -Xclang -fno-pch-timestamp";
        let mut command = clang.command();
        command.args(header.split(' ')).arg(Path::new(INCLUDE).join("metal_stdlib"));
        clang.make("headers.pch", command, "")?;
        Ok(clang)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.flags).args(["-I", INCLUDE]);
        command
    }

    fn on_standard_input(&self) -> Command {
        let mut command = self.command();
        command.arg("-include-pch").arg(self.folder.join("headers.pch")).args(["-x", "c++", "-"]);
        command
    }

    /// The file of that name, which is never seen half written.
    fn make(&self, name: &str, mut command: Command, source: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        if !path.exists() {
            let draft = tempfile::NamedTempFile::new_in(&self.folder)?.into_temp_path();
            run(command.arg("-o").arg(&draft), source)?;
            draft.persist(&path)?;
        }
        Ok(path)
    }

    /// Passes a shader through the front end alone.
    pub fn check(&self, source: &str) -> Result<()> {
        run(self.on_standard_input().arg("-fsyntax-only"), source)
    }

    /// The shared library of `source`.
    pub(crate) fn library(&self, source: &str) -> Result<PathBuf> {
        let mut command = self.on_standard_input();
        command.args(["-shared", "-nostdlib++", "-s"]);
        self.make(&format!("{}.so", name_by_hash(source)), command, source)
    }
}

fn run(command: &mut Command, source: &str) -> Result<()> {
    let mut child = command.arg("-ferror-limit=3").stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // clang reads all of its input before it says anything of it, and what it says counts for more than this.
    let written = child.stdin.take().expect("it is piped").write_all(source.as_bytes());
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(written?)
}
