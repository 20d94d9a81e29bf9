//! `weftline ports`: this host's verbs ports, and whether each is usable.

use crate::settings::Settings;
use anyhow::Result;
use std::io::Write;
use std::process::ExitCode;
use weftline::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let ports = Context::new(args.settings.config())?
        .ports()?
        .inspect_err(|why| eprintln!("weftline: {why}"))
        .unwrap_or_default();
    if args.json {
        return crate::print_json(&ports);
    }
    let mut out = std::io::stdout();
    for info in ports {
        writeln!(
            out,
            "{}  {}",
            info.name,
            info.reason.map_or("usable".into(), |why| format!("not usable: {why}"))
        )?;
        let Some(port) = info.port else { continue };
        let mut facts = vec![
            port.kind().into(),
            port.state.into(),
            format!("{} Gbit/s", f64::from(port.speed_mbps) / 1e3),
            format!("MTU {}", port.mtu),
        ];
        facts.extend((port.lid != 0).then(|| format!("LID {}", port.lid)));
        facts.extend(port.numa_node.map(|node| format!("NUMA node {node}")));
        facts.extend(port.interface.map(|name| format!("interface {name}")));
        writeln!(out, "  {}", facts.join(", "))?;
        port.gids.iter().try_for_each(|gid| writeln!(out, "  {gid}"))?;
    }
    Ok(ExitCode::SUCCESS)
}
