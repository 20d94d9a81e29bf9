//! `weftline info`: the components, and whether each is usable here.

use crate::settings::Settings;
use anyhow::{Result, anyhow, ensure};
use std::io::Write;
use std::process::ExitCode;
use weftline::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    /// Run the conformance suite on this transport, such as tcp or mtl/ofi, wrapped in any hooks that are set
    #[arg(long, value_name = "COMPONENT", conflicts_with = "json")]
    conformance: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub fn main(args: Args) -> Result<ExitCode> {
    if let Some(name) = &args.conformance {
        return conform(name, &args.settings);
    }
    let context = Context::new(args.settings.config())?;
    let components = context.components();
    let mut out = std::io::stdout();
    if args.json {
        return crate::print_json(&components);
    }
    let width = components.iter().map(|component| component.name.len()).max().unwrap_or(0);
    for framework in components.chunk_by(|a, b| a.framework == b.framework) {
        writeln!(out, "{}", framework[0].framework)?;
        for component in framework {
            let state = component.reason.as_ref().map_or_else(
                || ["usable", &component.rails.join(", ")].join(": ").trim_end_matches(": ").into(),
                |why| format!("not usable: {why}"),
            );
            writeln!(
                out,
                "  {:width$}  {} ({})  {state}",
                component.name, component.version, component.origin
            )?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A broken rule is a panic, whose message says what was wrong.
fn conform(name: &str, settings: &Settings) -> Result<ExitCode> {
    let (framework, component) = name.split_once('/').unwrap_or(("btl", name));
    let context = Context::new(settings.config().set(framework, component))?;
    let is_usable = context
        .components()
        .iter()
        .any(|c| (c.framework, &*c.name) == (framework, component) && !c.rails.is_empty());
    ensure!(is_usable, "there is no usable transport {name:?}; `weftline info` says why");
    let checked =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| context.conform(framework, component)));
    let skipped =
        checked.map_err(|_| anyhow!("{name} fails the conformance suite, at the last rule named above"))?;
    for line in skipped {
        writeln!(std::io::stdout(), "{line}")?;
    }
    writeln!(std::io::stdout(), "{name} keeps every rule")?;
    Ok(ExitCode::SUCCESS)
}
