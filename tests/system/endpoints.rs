//! Endpoints beside tagged messages, on real transports.

use crate::lab::as_rank;
use std::sync::mpsc::{Sender, channel};
use weftline::{Rank, Tag, World};
use weftline_bml::{Access, Completion, Handler, Opened, Remote, RemoteKey};
use weftline_btl::{Fault, Flow, Header, Payload, PeerId};
use weftline_pml::{Layer, OTHER_TOKEN};

struct Completions(Sender<Completion>);

impl Layer for Completions {}

impl Handler for Completions {
    fn opened(&mut self, _: PeerId, _: Opened) {}

    fn message(&mut self, _: PeerId, header: Header, _: Payload<'_>) -> Flow {
        panic!("{header:?} was never sent");
    }

    fn completed(&mut self, completion: Completion) {
        self.0.send(completion).unwrap();
    }

    fn awaits(&mut self, _: PeerId) -> bool {
        false
    }

    fn lost(&mut self, _: PeerId, _: Fault) {}
}

/// Each of two ranks puts its number all over the other's region.
fn put_to_each_other(world: &mut World) -> weftline::Result<()> {
    const LENGTH: usize = 500_000;
    let (own, other) = (world.rank(), Rank(1 - world.rank().0));
    let (peer, (sender, completions)) = (world.peer(other)?, channel());
    let (region, source): (*mut [u8], &[u8]) = (vec![0; LENGTH].leak(), vec![own.0 as u8 + 1; LENGTH].leak());
    let mut theirs = [0_u64];
    // SAFETY: the engine stays, the buffers are never freed, and the region is read only after the peer's flush.
    unsafe {
        world.engine().set_layer(Completions(sender));
        let key = world.engine().endpoint(peer).unwrap().register(region, Access::ReadWrite, OTHER_TOKEN);
        world.bsend(&[key.0], other, Tag(0))?;
        world.recv(&mut theirs, other, Tag(0))?;
        let mut endpoint = world.engine().endpoint(peer).unwrap();
        endpoint.put(source, Remote { key: RemoteKey(theirs[0]), offset: 0 }, OTHER_TOKEN);
        endpoint.flush(OTHER_TOKEN + 1);
        world.block_on(|_| {
            completions.try_iter().find(|&done| done == Completion::Operation(OTHER_TOKEN + 1, Ok(0)))
        });
        world.barrier()?;
        assert!(*region == [other.0 as u8 + 1; LENGTH]);
    }
    Ok(())
}

#[test]
fn a_peer_has_an_endpoint_on_every_transport_and_behind_the_mtl() {
    as_rank(put_to_each_other);
    let lab = lab!();
    for choice in [
        "btl sm",
        "btl tcp",
        "btl self --mca mtl ofi",
        "btl ofi --mca mtl ofi --mca mtl_ofi_exclusivity 5000",
    ] {
        lab.ranks(&format!("weftline run -n 2 --mca common_ofi_provider_include tcp --mca {choice} @RANK"))
            .ok();
    }
}
