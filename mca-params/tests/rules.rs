//! The rules of declaring, parsing and choosing values.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::time::Duration;
use weftline_mca_params::{
    Bytes, ComponentList, Declaration, Error, Kind, Level, Origin, Registry, Sources, Typed, Value,
    Vocabulary,
};

fn declaration(name: &str, kind: Kind, default: &str) -> Declaration {
    Declaration::new("demo", name, kind, default, "Help.")
}

fn registry(files: &[(Level, &str)]) -> Result<Registry, Error> {
    let mut sources = Sources::default();
    for (number, (level, text)) in files.iter().enumerate() {
        sources.add_text(text, &Origin::new(*level, &format!("file{number}")))?;
    }
    Ok(Registry::new(sources, Vocabulary::default()))
}

fn parse(kind: &Kind, text: &str) -> Option<Value> {
    kind.parse(text, &Vocabulary::default(), &mut Vec::new()).ok()
}

fn read_file(bytes: &[u8]) -> Result<Vec<(String, String, usize)>, Error> {
    let (file, mut sources) = (tempfile::NamedTempFile::new().unwrap(), Sources::default());
    std::fs::write(&file, bytes).unwrap();
    sources.add_file(file.path(), Level::Tune)?;
    Ok(sources
        .iter()
        .map(|(name, setting)| (name.clone(), setting.text.clone(), setting.origin.line.unwrap()))
        .collect())
}

#[test]
fn undeclared_unset_and_invalid_are_three_results() {
    let mut params = registry(&[(Level::User, "bad = x")]).unwrap();
    params.declare(declaration("unset", i64::kind(), "")).unwrap();
    assert_eq!(params.get::<Option<i64>>("unset"), Ok(None));
    assert!(matches!(params.get::<Option<i64>>("other"), Err(Error::Undeclared { .. })));
    let error = params.declare(declaration("bad", u16::kind(), "1")).unwrap_err();
    assert_eq!(
        error.to_string(),
        "bad cannot be \"x\": it must be a whole number from 0 to 65535\n  set in: file0, line 1"
    );
}

#[test]
fn a_wrong_declaration_is_refused() {
    let mut params = Registry::default();
    params.declare(declaration("a", bool::kind(), "no").synonym("b")).unwrap();
    for name in ["a", "b"] {
        assert!(matches!(
            params.declare(declaration(name, bool::kind(), "no")),
            Err(Error::Duplicate { .. })
        ));
    }
    for wrong in
        [declaration("c", bool::kind(), "perhaps"), Declaration::new("demo", "d", Kind::String, "", " ")]
    {
        assert!(matches!(params.declare(wrong), Err(Error::BadDeclaration { .. })));
    }
}

#[test]
fn listing_keeps_order_and_closing_removes() {
    let mut params = Registry::default();
    for (owner, name) in [("one", "z"), ("two", "m"), ("one", "a")] {
        params.declare(Declaration::new(owner, name, Kind::String, "", "Help.")).unwrap();
    }
    let names = |params: &Registry| {
        params.parameters().iter().map(|p| p.declaration.name.clone()).collect::<String>()
    };
    assert_eq!(names(&params), "zma");
    params.remove("two");
    assert_eq!(names(&params), "za");
}

#[test]
fn a_deprecated_synonym_works_and_warns() {
    let mut params = registry(&[(Level::User, "old = 5")]).unwrap();
    params.declare(declaration("new", i64::kind(), "0").deprecated_synonym("old")).unwrap();
    params.check_names().unwrap();
    let warnings: Vec<_> = params.take_warnings().iter().map(ToString::to_string).collect();
    assert_eq!(
        (params.get("new"), warnings),
        (Ok(5_i64), vec!["old is deprecated; use new\n  set in: file0, line 1".into()])
    );
}

#[test]
fn of_include_and_exclude_the_stronger_source_wins() {
    let lists = |files: &[(Level, &str)]| {
        let mut params = registry(files)?;
        ["if_include", "if_exclude"]
            .into_iter()
            .try_for_each(|name| params.declare(declaration(name, <Vec<String>>::kind(), "")))?;
        let list = |name| params.get::<Vec<String>>(name).map(|items| items.concat());
        Ok::<_, Error>([list("if_include")?, list("if_exclude")?])
    };
    assert_eq!(
        lists(&[(Level::User, "if_include = a"), (Level::System, "if_exclude = b")]).unwrap(),
        ["a", ""]
    );
    assert_eq!(
        lists(&[(Level::User, "if_include = a"), (Level::Tune, "if_exclude = b")]).unwrap(),
        ["", "b"]
    );
    assert_eq!(
        lists(&[(Level::Tune, "if_exclude = b"), (Level::Tune, "if_include = a")]).unwrap(),
        ["a", ""]
    );
    assert!(matches!(
        lists(&[(Level::User, "if_include = a\nif_exclude = b")]),
        Err(Error::IncludeAndExclude { .. })
    ));
}

#[test]
fn self_is_implied_unless_excluded() {
    let kind = Kind::Components { known: ["self", "a", "b"].map(String::from).into() };
    let allowed = |text| {
        ["self", "a", "b"]
            .map(|name| ComponentList::from_value(parse(&kind, text).as_ref()).unwrap().allows(name))
    };
    assert_eq!(
        ["", "a", "^a", "^self"].map(allowed),
        [[true; 3], [true, true, false], [true, false, true], [false, true, true]]
    );
}

#[test]
fn numbers_that_could_mean_two_things_are_refused() {
    for text in ["4.096", "1.000", "4,096", "1.5", "1e6", "08", "4 096", "k", "0x", "--1", "1ib"] {
        assert_eq!(parse(&Bytes::kind(), text), None, "{text}");
    }
    assert_eq!(parse(&Bytes::kind(), "2T"), Some(Value::Size(Bytes(2 << 40))));
    for (text, micros) in [("30", 30_000_000), ("1.5 ms", 1500), ("2µs", 2), ("1min", 60_000_000)] {
        assert_eq!(parse(&Duration::kind(), text), Some(Value::Duration(Duration::from_micros(micros))));
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "# é\na = x y\nb = 2\n";
    let utf16: Vec<u8> =
        [0xfeff].into_iter().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let typed = [
        &clean.replace('\n', "\r"),
        "/* note */\n\ta\u{a0}=\u{a0}“x y”  // why\n\u{feff}b=2",
        "\n–mca a 'x y' \\\n-x A=\"b c\" --mca b 2 # why",
    ];
    for bytes in typed.map(str::as_bytes).into_iter().chain([&utf16[..], b"# \xe9\na = x y\nb = 2"]) {
        assert_eq!(read_file(bytes), read_file(clean.as_bytes()), "{}", bytes.escape_ascii());
    }
    assert_eq!(read_file(b"a = /x//y#z").unwrap()[0].1, "/x//y#z");
}

#[test]
fn a_file_that_cannot_be_read_says_where_and_why() {
    let problems = [
        ("\n/* a", "line 2: this comment never ends"),
        ("a = \"b", "closing \""),
        ("--mca a", "a name and a value"),
        ("OMPI_MCA_a=1", "write `a = ...`"),
    ];
    for (text, words) in problems.into_iter().chain([(&*"#".repeat((1 << 20) + 1), "limit of 1 MiB")]) {
        let error = read_file(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_parses_reads_back_from_its_canonical_text(text in "[-+ ^]?[0-9]{0,22}[.x,]?[0-9]{0,3} ?(k|M|gib|t|ms|h|a|a,b|on|\\PC)?") {
        let components = Kind::Components { known: vec!["a".into(), "b".into()] };
        for kind in [i64::kind(), Bytes::kind(), Duration::kind(), bool::kind(), <Vec<String>>::kind(), components] {
            if let Some(value) = parse(&kind, &text) {
                prop_assert_eq!(parse(&kind, &value.to_string()), Some(value));
            }
        }
    }

    #[test]
    fn a_size_is_its_number_times_its_unit(number in 0..1024_u64, power in 0..5_usize, tail in "(b|iB)?") {
        prop_assume!(power > 0 || tail != "iB");
        let text = format!("{number}{}{tail}", ["", "k", "M", "g", "T"][power]);
        prop_assert_eq!(parse(&Bytes::kind(), &text), Some(Value::Size(Bytes(number << (10 * power)))));
    }

    #[test]
    fn a_quoted_value_survives_both_syntaxes(name in "[a-z_]{1,9}", value in "[^\"\\\\\r\n-]{0,20}", as_option: bool) {
        let text = if as_option { format!("--mca {name} \"{value}\" # x") } else { format!("{name} = \"{value}\" // x") };
        prop_assert_eq!(read_file(text.as_bytes()), Ok(vec![(name, value, 1)]));
    }

    #[test]
    fn any_text_is_read_or_refused_with_a_line(text in "([a=#\"'“”\\\\ \r\n–]|/\\*|\\*/|//|--mca|-x|\\PC){0,30}") {
        if let Err(error) = registry(&[(Level::User, &text)]) {
            prop_assert!(error.to_string().starts_with("file0, line "));
        }
    }
}
