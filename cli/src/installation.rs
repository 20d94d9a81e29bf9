//! Finding what is installed: Weftline's own files, and what other programs say of themselves.

use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::process::Command;

pub fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into())
}

/// A folder of this program's installation, which must have that file.
pub fn folder_of(what: &str, folder: &str, file: &str) -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    let folder =
        program.ancestors().nth(2).context("this program is not inside an installation")?.join(folder);
    ensure!(
        folder.join(file).is_file(),
        "{what} is not at {}\n  install it with `cargo xtask install --prefix DIR`, and run DIR/bin/weftline",
        folder.join(file).display()
    );
    Ok(folder)
}
