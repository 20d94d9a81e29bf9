// Naming the crate links it in, which registers its component.
use btl_channel as _;
use weftline::{Config, Context, Rank, Tag};

#[test]
fn it_conforms() {
    weftline_btl::conformance::run("channel", &[("btl_channel_depth", "32")]);
}

#[test]
fn it_carries_messages() -> weftline::Result<()> {
    let context = Context::new(Config::new().set("btl", "channel"))?;
    let (mut a, mut b) = (context.worker(Rank(0))?, context.worker(Rank(1))?);
    assert_eq!(a.context().explain(a.address(), b.address()).chosen[0].component, "channel");
    a.add_peer(b.address().clone())?;
    let receiver = std::thread::spawn(move || b.recv_vec::<u32>(Rank::ANY, Tag::ANY));
    let numbers: Vec<u32> = (0..1_000_000).collect();
    a.send(&numbers, Rank(1), Tag(0))?;
    assert!(receiver.join().unwrap()?.0 == numbers);
    Ok(())
}
