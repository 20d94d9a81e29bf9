//! The manual pages and shell completions, which an installation gets from the command's own definition.

use anyhow::Result;
use clap_complete::Shell;
use std::path::Path;
use std::process::ExitCode;

pub fn write(mut command: clap::Command, share: &Path) -> Result<ExitCode> {
    let folder = |name: &str| std::fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    for (shell, name) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Zsh, "zsh/vendor-completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
    ] {
        clap_complete::generate_to(shell, &mut command, "weftline", folder(name)?)?;
    }
    clap_mangen::generate_to(command.disable_help_subcommand(true), folder("man/man1")?)?;
    Ok(ExitCode::SUCCESS)
}
