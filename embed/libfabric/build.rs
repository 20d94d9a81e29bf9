//! Threads may hold destructors of ours after libfabric has closed the provider.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
