//! Draws the output of `benches/mpi/race --json`: `cargo run --example race-plot CONTENDER... <race.json >race.svg`.
#![allow(clippy::float_arithmetic, reason = "this is a program, not a library")]

#[path = "../src/plot.rs"]
mod plot;

use anyhow::{Context, ensure};
use std::collections::BTreeMap;

fn main() -> anyhow::Result<()> {
    let race: BTreeMap<String, BTreeMap<String, f64>> = serde_json::from_reader(std::io::stdin())?;
    let known = Vec::from_iter(race.keys());
    ensure!(std::env::args().len() > 1, "name the contenders to draw, among {known:?}");
    let series = std::env::args().skip(1).map(|name| {
        let rows = race.get(&name).with_context(|| format!("{name} is not among {known:?}"))?;
        let panel = |(prefix, unit): (&str, f64)| {
            let sized = rows.iter().filter_map(|(row, value)| {
                Some((row.strip_prefix(prefix)?.parse::<u32>().ok()?, value / unit))
            });
            BTreeMap::from_iter(sized).into_iter().map(|(bytes, value)| (bytes.into(), value)).collect()
        };
        Ok(plot::Series { name, panels: [("lat_", 1e3), ("bw_", 1.0)].map(panel) })
    });
    print!("{}", plot::svg(&series.collect::<anyhow::Result<Vec<_>>>()?)?);
    Ok(())
}
