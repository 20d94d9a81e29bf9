//! The header that is installed is the one that the source gives.

#[test]
fn the_header_is_current() {
    let (folder, mut made) = (env!("CARGO_MANIFEST_DIR"), Vec::new());
    let config = cbindgen::Config::from_root_or_default(folder);
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(format!("{folder}/src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut made);
    let fresh = format!("{}/weftline.h", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&fresh, &made).unwrap();
    assert!(
        std::fs::read(format!("{folder}/include/weftline.h")).is_ok_and(|kept| kept == made),
        "copy {fresh} to {folder}/include"
    );
}
