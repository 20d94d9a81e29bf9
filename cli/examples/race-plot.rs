//! Draws the output of `benches/mpi/race --json`: `cargo run --example race-plot <race.json >race.svg`.
#![allow(clippy::float_arithmetic, reason = "this is a program, not a library")]

#[path = "../src/plot.rs"]
mod plot;

use std::collections::BTreeMap;

fn main() -> anyhow::Result<()> {
    let race: BTreeMap<String, BTreeMap<String, f64>> = serde_json::from_reader(std::io::stdin())?;
    let contenders = race.into_iter().rev().filter(|(name, _)| name != "limit" && !name.starts_with("vs-"));
    let series = contenders.map(|(name, rows)| {
        let panel = |(prefix, unit): (&str, f64)| {
            let sized = rows.iter().filter_map(|(row, value)| {
                Some((row.strip_prefix(prefix)?.parse::<u32>().ok()?, value / unit))
            });
            BTreeMap::from_iter(sized).into_iter().map(|(bytes, value)| (bytes.into(), value)).collect()
        };
        plot::Series { name, panels: [("lat_", 1e3), ("bw_", 1.0)].map(panel) }
    });
    print!("{}", plot::svg(&series.collect::<Vec<_>>())?);
    Ok(())
}
