//! Other names for our things, and names that belong to other software.

/// The names that appear in users' files beside the declared ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vocabulary {
    /// A prefix that any parameter's name may carry.
    pub optional_prefix: &'static str,
    /// Pairs of an alias and the component that it means, in lists and as the second word of a name.
    pub aliases: &'static [(&'static str, &'static str)],
    /// Components of other software. They pass quietly, as do their parameters.
    pub foreign_components: &'static [&'static str],
    /// Parameters of other software that resemble ours. Each also stands for the names that extend it.
    pub foreign_parameters: &'static [&'static str],
}

impl Vocabulary {
    pub(crate) fn component<'a>(&self, name: &'a str) -> &'a str {
        self.aliases.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, component)| component)
    }

    pub(crate) fn parameter(&self, name: &str) -> String {
        let lower = name.to_ascii_lowercase();
        let name = lower.strip_prefix(self.optional_prefix).unwrap_or(&lower);
        let words =
            name.split('_').enumerate().map(|(i, word)| if i == 1 { self.component(word) } else { word });
        words.collect::<Vec<_>>().join("_")
    }

    pub(crate) fn is_foreign_component(&self, name: &str) -> bool {
        self.foreign_components.contains(&name)
    }

    pub(crate) fn is_foreign_parameter(&self, name: &str) -> bool {
        let extends = |stem: &&str| {
            name.strip_prefix(stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        };
        name.split('_').nth(1).is_some_and(|word| self.is_foreign_component(word))
            || self.foreign_parameters.iter().any(extends)
    }
}

/// The candidate that `word` is most likely a slip for, if it is close to any.
pub(crate) fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<String> {
    let word = word.replace(['-', '.'], "_");
    let slips = if word.len() < 6 { 1 } else { 2 };
    // Leaving out the framework's name is as near as a slip.
    let distance = |candidate: &str| match candidate.split_once('_') {
        Some((_, rest)) if rest == word => slips,
        _ if candidate.len().abs_diff(word.len()) > slips => usize::MAX,
        _ => strsim::osa_distance(&word, candidate),
    };
    candidates
        .map(|candidate| (distance(candidate), candidate))
        .filter(|&(distance, _)| distance <= slips)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate.into())
}
