//! Declared parameters, each with the value that won.

use crate::vocabulary::nearest;
use crate::{Error, Kind, Level, Origin, Setting, Sources, Typed, Value, Vocabulary, Warning};
use std::collections::BTreeMap;

/// What a component says about one of its parameters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Declaration {
    /// The framework and component, such as `btl_sm`.
    pub owner: String,
    /// The full name.
    pub name: String,
    /// The type and its limits.
    pub kind: Kind,
    /// The default, as a user would write it. Empty text leaves a number or a choice unset.
    pub default: String,
    /// What the parameter does.
    pub help: String,
    synonyms: Vec<(String, bool)>,
    per_instance: bool,
}

impl Declaration {
    /// Declares the parameter with the full name `name`.
    pub fn new(owner: &str, name: &str, kind: Kind, default: &str, help: &str) -> Self {
        let (owner, name, default, help) = (owner.into(), name.into(), default.into(), help.trim().into());
        Self { owner, name, kind, default, help, synonyms: Vec::new(), per_instance: false }
    }

    /// Accepts another full name.
    pub fn synonym(mut self, name: &str) -> Self {
        self.synonyms.push((name.into(), false));
        self
    }

    /// Accepts another full name, with a warning.
    pub fn deprecated_synonym(mut self, name: &str) -> Self {
        self.synonyms.push((name.into(), true));
        self
    }

    /// Also accepts `NAME_INSTANCE` for any instance, each a parameter of its own.
    pub fn per_instance(mut self) -> Self {
        self.per_instance = true;
        self
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name.as_str()).chain(self.synonyms.iter().map(|(name, _)| name.as_str()))
    }
}

/// A declared parameter and what its sources said.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parameter {
    /// What was declared.
    pub declaration: Declaration,
    /// The default, checked.
    pub default: Option<Value>,
    /// The value in force, unless the parameter is unset.
    pub value: Option<Value>,
    /// The setting that won, unless the default stands.
    pub setting: Option<Setting>,
    /// The settings that lost, strongest first.
    pub hidden: Vec<Setting>,
}

/// Every declared parameter, in the order of declaration.
#[derive(Debug, Default)]
pub struct Registry {
    words: Vocabulary,
    /// By canonical name. The number is the position among all settings.
    settings: BTreeMap<String, Vec<(usize, Setting)>>,
    parameters: Vec<Parameter>,
    /// Pairs of lists that contradict each other. That is an error only for whoever reads one of them.
    conflicts: Vec<Error>,
    warnings: Vec<Warning>,
}

impl Registry {
    /// A registry with nothing declared yet.
    pub fn new(sources: Sources, words: Vocabulary) -> Self {
        let mut settings = BTreeMap::<_, Vec<_>>::new();
        for (position, (name, setting)) in sources.0.into_iter().enumerate() {
            settings.entry(words.parameter(&name)).or_default().push((position, setting));
        }
        Self { words, settings, ..Self::default() }
    }

    /// Declares a parameter and settles its value. An invalid value is an error here, never a default later.
    pub fn declare(&mut self, declaration: Declaration) -> Result<(), Error> {
        let name = declaration.name.clone();
        let bad = |problem: &str| Error::BadDeclaration { name: name.clone(), problem: problem.into() };
        if declaration.help.is_empty() {
            return Err(bad("it has no help"));
        }
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_ascii_uppercase()) {
            return Err(bad("its name must be one word in lower case"));
        }
        if let Some(first) = declaration.names().find_map(|name| self.answering_to(name)) {
            return Err(Error::Duplicate {
                name,
                first: first.owner.clone(),
                second: declaration.owner.clone(),
            });
        }
        let default = (declaration.kind.may_be_empty() || !declaration.default.is_empty())
            .then(|| declaration.kind.parse(&declaration.default, &self.words, &mut Vec::new()))
            .transpose()
            .map_err(|expected| bad(&format!("its default is invalid: {expected}")))?;
        let instances = self.instances(&declaration);
        let parameter = self.settle(declaration, default)?;
        self.parameters.push(parameter);
        self.settle_include_and_exclude(&name);
        instances.into_iter().try_for_each(|instance| self.declare(instance))
    }

    fn answering_to(&self, name: &str) -> Option<&Declaration> {
        self.parameters.iter().map(|p| &p.declaration).find(|d| d.names().any(|other| other == name))
    }

    fn instances(&self, of: &Declaration) -> Vec<Declaration> {
        /// More than any host has rails; it keeps a file of made-up names from costing quadratic time.
        const MOST: usize = 256;
        if !of.per_instance {
            return Vec::new();
        }
        let stem = format!("{}_", of.name);
        let names = self
            .settings
            .range(stem.clone()..)
            .map(|(name, _)| name)
            .take_while(|name| name.starts_with(&stem));
        names
            .take(MOST)
            .map(|name| Declaration::new(&of.owner, name, of.kind.clone(), "", &of.help))
            .collect()
    }

    /// The settings made under any of the declaration's names, strongest first.
    fn candidates(&mut self, declaration: &Declaration) -> Vec<Setting> {
        let name = &declaration.name;
        let mut found = Vec::new();
        for spelling in declaration.names() {
            for (position, setting) in self.settings.get(spelling).into_iter().flatten() {
                if declaration.synonyms.iter().any(|(old, deprecated)| *deprecated && old == spelling) {
                    let origin = setting.origin.clone();
                    self.warnings.push(Warning::Deprecated {
                        old: spelling.into(),
                        name: name.clone(),
                        origin,
                    });
                }
                if setting.text.trim().is_empty() && !declaration.kind.may_be_empty() {
                    let remark = "an empty value is ignored".into();
                    self.warnings.push(Warning::Doubtful {
                        name: name.clone(),
                        setting: setting.clone(),
                        remark,
                    });
                } else {
                    found.push((*position, setting.clone()));
                }
            }
        }
        found.sort_by_key(|(position, setting)| std::cmp::Reverse((setting.origin.level, *position)));
        found.into_iter().map(|(_, setting)| setting).collect()
    }

    fn settle(&mut self, declaration: Declaration, default: Option<Value>) -> Result<Parameter, Error> {
        let mut candidates = self.candidates(&declaration).into_iter();
        let (name, kind) = (declaration.name.clone(), declaration.kind.clone());
        let mut parameter =
            Parameter { declaration, value: default.clone(), default, setting: None, hidden: Vec::new() };
        let Some(winner) = candidates.next() else { return Ok(parameter) };

        let doubtful = |setting: &Setting, remark| Warning::Doubtful {
            name: name.clone(),
            setting: setting.clone(),
            remark,
        };
        let mut remarks = Vec::new();
        let value = kind
            .parse(&winner.text, &self.words, &mut remarks)
            .map_err(|expected| Error::Invalid { name: name.clone(), setting: winner.clone(), expected })?;
        self.warnings.extend(remarks.into_iter().map(|remark| doubtful(&winner, remark)));

        let mut warned = false;
        for loser in candidates {
            let (name, by, lost) = (name.clone(), winner.origin.clone(), loser.origin.clone());
            let warning = match kind.parse(&loser.text, &self.words, &mut Vec::new()) {
                Ok(same) if same == value => None,
                _ if same_source(&by, &lost) => match lost.line {
                    Some(earlier_line) => Some(Warning::Repeated { name, origin: by, earlier_line }),
                    None => {
                        return Err(Error::Twice {
                            name,
                            first: loser.text,
                            second: winner.text,
                            origin: by,
                        });
                    }
                },
                _ if by.level == Level::Override => Some(Warning::Overruled { name, by, lost }),
                Err(expected) => Some(doubtful(
                    &loser,
                    format!("a source of higher priority overrides this value, which is invalid: {expected}"),
                )),
                Ok(_) => None,
            };
            if let Some(warning) = warning.filter(|_| !warned) {
                self.warnings.push(warning);
                warned = true;
            }
            parameter.hidden.push(loser);
        }
        (parameter.value, parameter.setting) = (Some(value), Some(winner));
        Ok(parameter)
    }

    /// Once `X_include` and `X_exclude` are both declared, only the one from the stronger source stays set.
    fn settle_include_and_exclude(&mut self, name: &str) {
        let Some(stem) = name.strip_suffix("_include").or(name.strip_suffix("_exclude")) else {
            return;
        };
        let (include, exclude) = (format!("{stem}_include"), format!("{stem}_exclude"));
        let in_force = |name: &str| {
            let index = self.parameters.iter().position(|p| p.declaration.name == name)?;
            let setting = self.parameters[index].setting.as_ref().filter(|s| !s.text.trim().is_empty())?;
            let position =
                self.settings.get(name).and_then(|all| all.iter().rfind(|(_, s)| s == setting)).map(|s| s.0);
            Some(((setting.origin.level, position), setting.origin.clone(), index))
        };
        let (Some(a), Some(b)) = (in_force(&include), in_force(&exclude)) else { return };
        if same_source(&a.1, &b.1) {
            return self.conflicts.push(Error::IncludeAndExclude { include, exclude, origin: b.1 });
        }
        let ((_, by, _), (_, lost, index)) = if a.0 > b.0 { (a, b) } else { (b, a) };
        let loser = &mut self.parameters[index];
        if by.level == Level::Override {
            self.warnings.push(Warning::Overruled { name: loser.declaration.name.clone(), by, lost });
        }
        loser.hidden.splice(..0, loser.setting.take());
        loser.value = loser.default.clone();
    }

    /// Looks for settings that nothing has declared. Call it once every component has registered.
    pub fn check_names(&mut self) -> Result<(), Error> {
        let mut warnings = Vec::new();
        for (name, settings) in self.settings.iter().filter(|(name, _)| self.answering_to(name).is_none()) {
            let name = name.clone();
            let from = |wanted: fn(Level) -> bool| {
                settings
                    .iter()
                    .map(|(_, setting)| &setting.origin)
                    .find(|origin| wanted(origin.level))
                    .cloned()
            };
            if let Some(origin) = from(|level| matches!(level, Level::Launcher | Level::Explicit)) {
                return Err(Error::Unknown { nearest: self.nearest_name(&name), name, origin });
            }
            if self.words.is_foreign_parameter(&name) {
                continue;
            }
            if let Some(origin) = from(|level| level != Level::Inherited)
                && let Some(nearest) = self.nearest_name(&name)
            {
                warnings.push(Warning::Misspelled { name, origin, nearest });
            } else if let Some(origin) =
                from(|level| matches!(level, Level::EmbedderFile | Level::Environment))
            {
                // There, a prefix has said that the setting is ours.
                warnings.push(Warning::Unknown { name, origin });
            }
        }
        self.warnings.append(&mut warnings);
        Ok(())
    }

    /// A warning that a parameter has no effect, if it was set for this job. Files serve many hosts and jobs.
    #[doc(hidden)]
    pub fn without_effect(&self, name: &str, why: &str) -> Option<Warning> {
        let setting = self.find(name).ok()?.setting.clone()?;
        let is_for_this_job = (Level::Environment..=Level::Explicit).contains(&setting.origin.level);
        is_for_this_job.then(|| Warning::Doubtful {
            name: name.into(),
            setting,
            remark: format!("it has no effect, {why}"),
        })
    }

    /// The parameter that a setting made for other software looks meant for: one of that name which takes such
    /// a value, or one that the name is a slip for.
    #[doc(hidden)]
    pub fn likely_meaning(&self, name: &str, text: &str) -> Option<String> {
        let name = self.words.parameter(name);
        if let Some(declared) = self.answering_to(&name) {
            return declared
                .kind
                .parse(text, &self.words, &mut Vec::new())
                .ok()
                .map(|_| declared.name.clone());
        }
        self.nearest_name(&name).filter(|_| !self.words.is_foreign_parameter(&name))
    }

    fn nearest_name(&self, name: &str) -> Option<String> {
        nearest(name, self.parameters.iter().map(|parameter| parameter.declaration.name.as_str()))
    }

    /// Whether any parameter of this owner has been declared.
    pub fn has_owner(&self, owner: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.declaration.owner == owner)
    }

    /// Removes the parameters of a component that closes.
    pub fn remove(&mut self, owner: &str) {
        self.parameters.retain(|parameter| parameter.declaration.owner != owner);
    }

    /// The parameters, in the order of declaration.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The name under which `name` would be declared: in lower case, with aliases replaced.
    pub fn canonical_name(&self, name: &str) -> String {
        self.words.parameter(name)
    }

    /// A parameter by its declared name.
    pub fn find(&self, name: &str) -> Result<&Parameter, Error> {
        self.parameters
            .iter()
            .find(|p| p.declaration.name == name)
            .ok_or_else(|| Error::Undeclared { name: name.into() })
    }

    /// A parameter's value. Read one that may be unset as an `Option`.
    pub fn get<T: Typed>(&self, name: &str) -> Result<T, Error> {
        let concerns = |conflict: &&Error| matches!(conflict, Error::IncludeAndExclude { include, exclude, .. } if include == name || exclude == name);
        if let Some(conflict) = self.conflicts.iter().find(concerns) {
            return Err(conflict.clone());
        }
        T::from_value(self.find(name)?.value.as_ref()).ok_or_else(|| Error::BadDeclaration {
            name: name.into(),
            problem: "it is unset or of another type".into(),
        })
    }

    /// The errors that await whoever reads a list whose opposite is set in the same source.
    #[doc(hidden)]
    pub fn conflicts(&self) -> &[Error] {
        &self.conflicts
    }

    /// The warnings since the last call.
    pub fn take_warnings(&mut self) -> Vec<Warning> {
        std::mem::take(&mut self.warnings)
    }
}

/// The command line and the API count as one source; files each count alone.
fn same_source(a: &Origin, b: &Origin) -> bool {
    a.level == b.level && (a.place == b.place || (a.line.is_none() && b.line.is_none()))
}
