//! `weftline info`: the components, and whether each is usable here.

use crate::settings::Settings;
use anyhow::{Result, ensure};
use std::io::Write;
use std::process::ExitCode;
use weftline::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    /// Run the conformance suite on this transport instead
    #[arg(long, value_name = "COMPONENT", conflicts_with = "json")]
    conformance: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let context = Context::new(args.settings.config())?;
    let components = context.components();
    let mut out = std::io::stdout();
    if let Some(name) = args.conformance {
        ensure!(
            components.iter().any(|c| c.name == name && c.usable),
            "there is no usable transport {name:?}; `weftline info` says why"
        );
        return conform(&name, &context);
    }
    if args.json {
        return crate::print_json(&components);
    }
    let width = components.iter().map(|component| component.name.len()).max().unwrap_or(0);
    for framework in components.chunk_by(|a, b| a.framework == b.framework) {
        writeln!(out, "{}", framework[0].framework)?;
        for component in framework {
            let state = component.reason.as_ref().map_or_else(
                || format!("usable: {}", component.rails.join(", ")),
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
fn conform(name: &str, context: &Context) -> Result<ExitCode> {
    let set = context.registry().parameters().iter().filter(|parameter| parameter.declaration.name != "btl");
    let set: Vec<_> = set
        .filter_map(|p| {
            Some((p.declaration.name.as_str(), p.setting.as_ref().and(p.value.as_ref())?.to_string()))
        })
        .collect();
    let set: Vec<_> = set.iter().map(|(name, value)| (*name, value.as_str())).collect();
    ensure!(
        std::panic::catch_unwind(|| weftline::raw::conformance::run(name, &set)).is_ok(),
        "{name} breaks the last rule named above"
    );
    writeln!(std::io::stdout(), "{name} keeps every rule")?;
    Ok(ExitCode::SUCCESS)
}
