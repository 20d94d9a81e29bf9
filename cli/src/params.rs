//! `weftline params`: each parameter's value, and where it comes from.

use crate::settings::JobSettings;
use anyhow::{Result, bail, ensure};
use serde_json::json;
use std::io::{self, Write};
use std::process::ExitCode;
use weftline::Context;
use weftline::raw::{Parameter, Value};

#[derive(clap::Args)]
pub struct Args {
    /// List only the parameters whose names begin with this
    prefix: Option<String>,
    /// List only the parameters that are set on the command line, in the environment or in a file
    #[arg(long)]
    changed: bool,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    /// Print the names, defaults and help texts as a Markdown page
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    settings: JobSettings,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let context = Context::new(args.settings.config())?;
    if let Some(conflict) = context.registry().conflicts().first() {
        bail!("{conflict}");
    }
    let prefix = context.registry().canonical_name(args.prefix.as_deref().unwrap_or_default());
    let mut listed: Vec<_> =
        context.registry().parameters().iter().filter(|p| p.declaration.name.starts_with(&prefix)).collect();
    ensure!(!listed.is_empty(), "no parameter begins with {prefix:?}; `weftline params` lists them all");
    listed.retain(|parameter| !args.changed || parameter.setting.is_some() || !parameter.hidden.is_empty());
    if args.json {
        return crate::print_json(&listed.into_iter().map(as_json).collect::<Vec<_>>());
    }
    let mut out = io::stdout().lock();
    if args.markdown {
        write_page(&mut out, &listed)
    } else {
        listed.iter().try_for_each(|p| write_entry(&mut out, p))
    }?;
    Ok(ExitCode::SUCCESS)
}

fn source(parameter: &Parameter) -> String {
    parameter.setting.as_ref().map_or("default".into(), |setting| setting.origin.to_string())
}

fn as_json(parameter: &Parameter) -> serde_json::Value {
    let value = |value: &Option<Value>| match value {
        None => json!(null),
        Some(Value::Integer(number)) => json!(number),
        Some(Value::Size(size)) => json!(size.0),
        Some(Value::Boolean(flag)) => json!(flag),
        Some(other) => json!(other.to_string()),
    };
    let hidden = parameter
        .hidden
        .iter()
        .map(|setting| json!({ "text": setting.text, "source": setting.origin.to_string() }));
    let declaration = &parameter.declaration;
    json!({
        "name": declaration.name,
        "owner": declaration.owner,
        "type": declaration.kind.name(),
        "value": value(&parameter.value),
        "default": value(&parameter.default),
        "source": source(parameter),
        "hides": hidden.collect::<Vec<_>>(),
        "help": declaration.help,
    })
}

fn shown(value: &Option<Value>) -> String {
    match value.as_ref().map(Value::to_string) {
        None => "(unset)".into(),
        Some(text) if text.is_empty() => "(empty)".into(),
        Some(text) => text.escape_debug().to_string(),
    }
}

fn write_entry(out: &mut impl Write, parameter: &Parameter) -> io::Result<()> {
    let declaration = &parameter.declaration;
    writeln!(out, "{} = {}  [{}]", declaration.name, shown(&parameter.value), source(parameter))?;
    for setting in &parameter.hidden {
        writeln!(out, "    hides {:?} from {}", setting.text, setting.origin)?;
    }
    let text = format!(
        "{}\nTakes {}. Default: {}",
        declaration.help,
        declaration.kind.expectation(),
        shown(&parameter.default)
    );
    writeln!(out, "{}", textwrap::indent(&textwrap::fill(&text, 96), "    "))
}

fn write_page(out: &mut impl Write, parameters: &[&Parameter]) -> io::Result<()> {
    writeln!(
        out,
        "# Parameters\n\nThis page is the output of `weftline params --markdown`. [Configuration](configuration.md) says how to set them.\n"
    )?;
    writeln!(out, "| name | default | takes | meaning |\n|---|---|---|---|")?;
    parameters.iter().try_for_each(|Parameter { declaration, default, .. }| {
        let [default, takes, help] =
            [shown(default), declaration.kind.expectation(), declaration.help.clone()]
                .map(|cell| cell.replace('|', "\\|"));
        writeln!(out, "| `{}` | {default} | {takes} | {help} |", declaration.name)
    })
}
