//! The syntax of parameter files, which is Open MPI's: `name = value` lines and `--mca name value` pairs.

pub(crate) struct Entry {
    pub name: String,
    pub value: String,
    pub line: usize,
}

/// Word processors and web pages turn plain quotes and hyphens into these.
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
const DASHES: [char; 3] = ['-', '–', '—'];
const FORMS: &str = "write `name = value` or `--mca name value`, and begin a comment with #";

/// The error holds a line's number and what is wrong with it.
pub(crate) fn parse(text: &str) -> Result<Vec<Entry>, (usize, String)> {
    let mut entries = Vec::new();
    let mut open_comment = None;
    for (line, text) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let code = without_comments(text, line, &mut open_comment);
        // Joining files leaves their byte order marks at the starts of lines.
        let code = code.trim_start_matches('\u{feff}').trim();
        let mut add =
            |name: &str, value: &str| entries.push(Entry { name: name.into(), value: value.into(), line });
        match code {
            "" => Ok(()),
            _ if code.starts_with(DASHES) => options(code, &mut add),
            _ => assignment(code, &mut add),
        }
        .map_err(|problem| (line, problem))?;
    }
    open_comment.map_or(Ok(entries), |line| Err((line, "this comment never ends; close it with */".into())))
}

fn closing_quote(opening: char) -> Option<char> {
    QUOTES.iter().find(|(open, _)| *open == opening).map(|&(_, close)| close)
}

/// A comment begins only where a word could, so that `a#b` and `/x//y` stay values.
fn without_comments(mut rest: &str, line: usize, open_comment: &mut Option<usize>) -> String {
    let mut code = String::new();
    let (mut quote, mut between_words) = (None, true);
    while let Some(c) = rest.chars().next() {
        if open_comment.is_some() {
            let Some((_, after)) = rest.split_once("*/") else { break };
            (*open_comment, rest) = (None, after);
        } else if between_words && (c == '#' || rest.starts_with("//")) {
            break;
        } else if let Some(after) = rest.strip_prefix("/*").filter(|_| between_words) {
            (*open_comment, rest) = (Some(line), after);
        } else {
            let closes = quote == Some(c);
            if closes {
                quote = None;
            } else if quote.is_none() && (between_words || code.ends_with('=')) {
                quote = closing_quote(c);
            }
            between_words = quote.is_none() && (closes || c.is_whitespace());
            code.push(c);
            rest = &rest[c.len_utf8()..];
        }
    }
    code
}

/// Takes the next word, or the next quoted text without its quotes.
fn word<'a>(rest: &mut &'a str) -> Result<Option<&'a str>, String> {
    let text = rest.trim_start();
    let Some(first) = text.chars().next() else { return Ok(None) };
    let (word, after) = match closing_quote(first) {
        Some(close) => {
            text[first.len_utf8()..].split_once(close).ok_or(format!("the closing {close} is missing"))?
        }
        None => text.split_once(char::is_whitespace).unwrap_or((text, "")),
    };
    *rest = after;
    Ok(Some(word))
}

fn is_name(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

fn excerpt(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

fn assignment(code: &str, add: &mut impl FnMut(&str, &str)) -> Result<(), String> {
    let Some((name, value)) = code.split_once('=').filter(|(name, _)| is_name(name.trim())) else {
        return Err(format!("cannot read {}; {FORMS}", excerpt(code)));
    };
    let (name, mut value) = (name.trim(), value.trim());
    if let Some((_, bare)) = name.split_once("_MCA_") {
        return Err(format!("{name} is the form for the environment; here write `{bare} = ...`"));
    }
    if value.starts_with(|c| closing_quote(c).is_some()) {
        let mut rest = value;
        value = word(&mut rest)?
            .filter(|_| rest.trim().is_empty())
            .ok_or("text follows the closing quote; quote the whole value")?;
    }
    add(name, value);
    Ok(())
}

fn options(mut rest: &str, add: &mut impl FnMut(&str, &str)) -> Result<(), String> {
    while let Some(option) = word(&mut rest)? {
        match option.strip_prefix(DASHES).map(|name| name.trim_start_matches(DASHES)) {
            Some("mca" | "gmca") => match (word(&mut rest)?, word(&mut rest)?) {
                (Some(name), Some(value)) if is_name(name) && !matches!(value, "\\" | "--mca" | "-mca") => {
                    add(name, value)
                }
                _ => return Err(format!("{option} needs a name and a value on its line")),
            },
            // The launcher exports these variables. Their values may hold quoted spaces.
            Some("x") => rest = rest.find(" -").map_or("", |next| &rest[next..]),
            None if option == "\\" => {}
            _ => return Err(format!("cannot read {}; {FORMS}", excerpt(option))),
        }
    }
    Ok(())
}
