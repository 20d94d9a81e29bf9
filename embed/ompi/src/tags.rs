//! Open MPI's own tags, folded into the range of a transport that matches tags.
//!
//! Its blocking collectives use a few tags just below 0. The non-blocking ones count down from there to about
//! -2³⁰ and start again, and the neighbourhood collectives use the 1,025 tags below those.

use weftline::raw::{Engine, PeerId};

/// No tag from here up is folded.
const LOWEST_FIXED: i32 = -1024;
const LOWEST_COUNTED: i32 = -(i32::MAX / 2) + 1;
/// The lowest tags of a transport are kept for those below the counted ones.
const KEPT: i32 = 2048;

/// The tag that stands for `tag` between this process and `peer`.
#[inline(always)]
pub fn for_peer(tag: i32, peer: PeerId, engine: &mut Engine) -> i32 {
    if tag >= LOWEST_FIXED {
        return tag;
    }
    engine.bounds_for(peer).map_or(tag, |bounds| fold(tag, !bounds.tag))
}

/// Counted tags start again sooner: after 29,696 at the least.
fn fold(tag: i32, lowest: i32) -> i32 {
    if tag < LOWEST_COUNTED {
        return lowest + tag.rem_euclid(KEPT);
    }
    let room = LOWEST_FIXED - (lowest + KEPT);
    LOWEST_FIXED - 1 - (LOWEST_FIXED - 1 - tag) % room.max(1)
}

#[test]
fn tags_that_can_be_in_use_together_stay_apart() {
    for lowest in [-32_768, -(1 << 26), i32::MIN] {
        for first in [LOWEST_FIXED - 1, -50_000, -(1 << 26) + 10_000, LOWEST_COUNTED + 29_695] {
            let counted = (0..29_696).map(|step| first - step);
            let neighbourhood = LOWEST_COUNTED - 1025..LOWEST_COUNTED;
            let folded: std::collections::BTreeSet<_> =
                counted.chain(neighbourhood).map(|tag| fold(tag, lowest)).collect();
            assert_eq!(folded.len(), 29_696 + 1025);
            assert!(folded.iter().all(|tag| (lowest..LOWEST_FIXED).contains(tag)));
        }
    }
}
