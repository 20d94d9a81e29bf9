//! The types that a parameter can have, and how text becomes a value of each.

use crate::error::hint;
use crate::vocabulary::nearest;
use crate::{Bytes, Vocabulary, number};
use std::fmt;
use std::time::Duration;

/// A parameter's type, with its limits.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named for what they hold")]
pub enum Kind {
    /// A whole number.
    Integer { min: i64, max: i64 },
    /// Any whole number, or a word for one.
    NamedInteger(&'static [(&'static str, i64)]),
    /// A number of bytes.
    Size { min: u64, max: u64 },
    /// A span of time. `bare` is the unit of a number that has none.
    Duration { bare: Duration },
    /// Yes or no.
    Boolean,
    /// One of some words. The first spelling of each choice is its canonical one.
    Enumeration(&'static [&'static [&'static str]]),
    /// Any text.
    String,
    /// A file or folder.
    Path,
    /// Items between commas, each of which `check` accepts.
    List { check: fn(&str) -> Result<(), String> },
    /// `a,b` or `^a,b`, out of the `known` components.
    Components { known: Vec<String> },
}

/// A checked value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "one variant for each `Kind`")]
pub enum Value {
    Integer(i64),
    Size(Bytes),
    Duration(Duration),
    Boolean(bool),
    Text(String),
    List(Vec<String>),
    Components(ComponentList),
}

/// Which of a framework's components may be used. The order of names means nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ComponentList {
    exclude: bool,
    names: Vec<String>,
}

impl ComponentList {
    /// Whether the component may be used. `self` always may, unless it is excluded by name.
    pub fn allows(&self, component: &str) -> bool {
        let listed = self.names.iter().any(|name| name == component);
        if self.exclude { !listed } else { listed || self.names.is_empty() || component == "self" }
    }

    /// The components that the user asked for by name.
    pub fn requested(&self) -> &[String] {
        if self.exclude { &[] } else { &self.names }
    }
}

/// The canonical text, which reads back as the same value.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Size(value) => value.fmt(f),
            Self::Duration(value) => number::show_duration(*value).fmt(f),
            Self::Boolean(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
            Self::List(items) => items.join(",").fmt(f),
            Self::Components(list) => {
                write!(f, "{}{}", if list.exclude { "^" } else { "" }, list.names.join(","))
            }
        }
    }
}

impl Kind {
    /// The type's name in listings.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Integer { .. } | Self::NamedInteger(_) => "integer",
            Self::Size { .. } => "size",
            Self::Duration { .. } => "duration",
            Self::Boolean => "boolean",
            Self::Enumeration(_) => "enumeration",
            Self::String => "string",
            Self::Path => "path",
            Self::List { .. } => "list",
            Self::Components { .. } => "component list",
        }
    }

    /// Narrows a number's range. Other types have none.
    pub fn within(self, range: std::ops::RangeInclusive<i64>) -> Self {
        let (min, max) = range.into_inner();
        match self {
            Self::Integer { .. } => Self::Integer { min, max },
            Self::Size { .. } => Self::Size { min: min.unsigned_abs(), max: max.unsigned_abs() },
            other => other,
        }
    }

    /// What would be right, in words.
    pub fn expectation(&self) -> String {
        match self {
            Self::Integer { min, max } => format!("a whole number from {min} to {max}"),
            Self::NamedInteger(names) => format!(
                "a whole number, or one of {}",
                names.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
            ),
            Self::Size { min, max } => {
                format!("a size from {} to {}, in bytes or with k, m, g or t", Bytes(*min), Bytes(*max))
            }
            Self::Duration { bare } => {
                format!("a duration in ns, us, ms, s, min or h; a bare 1 is {}", number::show_duration(*bare))
            }
            Self::Boolean => "true or false (or yes, no, on, off, 1, 0)".into(),
            Self::Enumeration(choices) => {
                format!(
                    "one of {}",
                    choices.iter().filter_map(|c| c.first().copied()).collect::<Vec<_>>().join(", ")
                )
            }
            Self::String => "any text".into(),
            Self::Path => "a path".into(),
            Self::List { .. } => "items separated by commas".into(),
            Self::Components { known } => {
                format!("a,b to use only those or ^a,b to avoid them, out of {}", known.join(", "))
            }
        }
    }

    /// Whether empty text is a value of this type, rather than a value left out.
    pub(crate) fn may_be_empty(&self) -> bool {
        matches!(self, Self::String | Self::Path | Self::List { .. } | Self::Components { .. })
    }

    /// Reads `text`. The error says what would be right; `remarks` gets what is legal but surprising.
    pub fn parse(&self, text: &str, words: &Vocabulary, remarks: &mut Vec<String>) -> Result<Value, String> {
        let text = text.trim();
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err("it is not valid UTF-8; save it in that encoding".into());
        }
        let value = match self {
            Self::Integer { min, max } => number::integer(text, remarks)
                .and_then(|n| i64::try_from(n).ok())
                .filter(|n| (min..=max).contains(&n))
                .map(Value::Integer),
            Self::NamedInteger(names) => {
                (names.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, n)| n))
                    .or_else(|| number::integer(text, remarks)?.try_into().ok())
                    .map(Value::Integer)
            }
            Self::Size { min, max } => number::integer(text, remarks)
                .and_then(|n| u64::try_from(n).ok())
                .filter(|n| (min..=max).contains(&n))
                .map(|n| Value::Size(Bytes(n))),
            Self::Duration { bare } => number::duration(text, *bare).map(Value::Duration),
            Self::Boolean => boolean(text).map(Value::Boolean),
            Self::Enumeration(choices) => choices
                .iter()
                .find(|spellings| spellings.iter().any(|word| word.eq_ignore_ascii_case(text)))
                .map(|spellings| Value::Text(spellings[0].into())),
            Self::String | Self::Path => Some(Value::Text(text.into())),
            Self::List { check } => {
                let items: Vec<_> = items(text).map(String::from).collect();
                items.iter().try_for_each(|item| check(item))?;
                Some(Value::List(items))
            }
            Self::Components { known } => Some(Value::Components(components(text, known, words, remarks)?)),
        };
        value.ok_or_else(|| format!("it must be {}", self.expectation()))
    }
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ';']).map(str::trim).filter(|item| !item.is_empty())
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "enabled" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "disabled" => Some(false),
        other => other.parse::<i64>().ok().map(|n| n != 0),
    }
}

fn components(
    text: &str,
    known: &[String],
    words: &Vocabulary,
    remarks: &mut Vec<String>,
) -> Result<ComponentList, String> {
    let rest = text.trim_start_matches('^');
    if rest.contains('^') {
        return Err("a list either includes (a,b) or excludes (^a,b), so ^ may only come first".into());
    }
    let mut list = ComponentList { exclude: rest.len() < text.len(), names: Vec::new() };
    for item in items(rest) {
        let lower = item.to_ascii_lowercase();
        let name = words.component(&lower);
        if !known.iter().any(|k| k == name) && !words.is_foreign_component(name) {
            let hint = hint(&nearest(name, known.iter().map(String::as_str)));
            let problem = format!("there is no component {item:?} among {}{hint}", known.join(", "));
            if !list.exclude {
                return Err(problem);
            }
            remarks.push(problem);
        } else if !list.names.iter().any(|listed| listed == name) {
            list.names.push(name.into());
        }
    }
    list.exclude &= !list.names.is_empty();
    Ok(list)
}
