//! A parameter file, and its values as every type.
#![no_main]

use std::time::Duration;
use weftline_mca_params::{
    Bytes, ComponentList, Declaration, Level, Origin, Registry, Sources, Typed, Vocabulary,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut sources = Sources::default();
    if sources.add_text(text, &Origin::new(Level::User, "file")).is_ok() {
        let mut registry = Registry::new(sources, Vocabulary::default());
        let kinds =
            [i64::kind(), Bytes::kind(), Duration::kind(), bool::kind(), Vec::kind(), ComponentList::kind()];
        for (name, kind) in ["a", "b", "c", "d", "e", "f"].into_iter().zip(kinds) {
            let _ = registry
                .declare(Declaration::new("fuzz", name, kind.clone(), "", "Anything.").per_instance());
            // What is shown of a value reads back as that value.
            if let Some(value) = registry.find(name).ok().and_then(|parameter| parameter.value.clone()) {
                assert_eq!(
                    kind.parse(&value.to_string(), &Vocabulary::default(), &mut Vec::new()),
                    Ok(value)
                );
            }
        }
        let _ = (
            registry.check_names(),
            registry.take_warnings().iter().map(ToString::to_string).collect::<Vec<_>>(),
        );
    }
});
