//! The rules. Each panics if it is broken.

use super::bench::{self, TIMEOUT, header};
use super::pair::{Pair, pattern, require_frame};
use crate::{Abilities, Limits, Packed, Put, Read, Sent};
use rustix::event::{PollFd, PollFlags};

/// A rule gives the reason if it cannot be checked on this module.
type Checked = Result<(), &'static str>;

const ALONE: &str = "the module reaches only its own worker";

pub fn frames_of_every_size_arrive_whole(mut pair: Pair<'_>) -> Checked {
    let limit = pair.sender.module().limits(pair.to).frame;
    assert!(limit >= Limits::LEAST_FRAME);
    let powers = (7..usize::BITS - 1).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
    for length in (0..100).chain(powers).take_while(|&length| length < limit).chain([limit]) {
        let payload = pattern(length + 3, length);
        pair.send(&payload[3..]);
        pair.expect(&payload[3..]);
    }
    Ok(())
}

pub fn a_full_rail_refuses_and_keeps_order(mut pair: Pair<'_>) -> Checked {
    pair.establish();
    let limit = pair.sender.module().limits(pair.to).frame.min(8192);
    let frame = |number: usize| pattern(number * 37 % limit, number);
    let (mut sent, mut bytes) = (0, 0);
    while pair.sender.module().send(pair.to, &header(frame(sent).len() as u64), &frame(sent)) == Sent::Done {
        (sent, bytes) = (sent + 1, bytes + frame(sent).len());
        assert!(bytes < 256 << 20, "the module queues without bound for a peer that doesn't read");
    }
    (sent..sent + 500).for_each(|number| pair.send(&frame(number)));
    (0..sent + 500).for_each(|number| _ = pair.expect(&frame(number)));
    Ok(())
}

pub fn posted_pieces_arrive_and_finish(mut pair: Pair<'_>) -> Checked {
    for placing in [false, true] {
        pair.receiver().record.placing = placing;
        // Leaked, so that it outlives the module even if a rule fails.
        let message: &[u8] = (0..3 << 18).flat_map(|word: u32| word.to_le_bytes()).collect::<Vec<_>>().leak();
        let (to, mut rest, mut pieces, mut posted) = (pair.to, message, Vec::new(), Vec::new());
        pair.until(|sender| {
            let (piece, token) = (
                &rest[..sender
                    .module()
                    .piece(to, message.len())
                    .max(sender.module().limits(to).bulk)
                    .min(rest.len())],
                rest.len() as u64,
            );
            // SAFETY: the message is never freed.
            match unsafe { sender.module().post(to, &header(piece.len() as u64), piece, token) } {
                Sent::Retry => return false,
                Sent::Posted => posted.push(token),
                Sent::Done => {}
            }
            pieces.push(piece);
            rest = &rest[piece.len()..];
            rest.is_empty()
        });
        if !pair.sender.card().abilities.contains(Abilities::LOSSLESS) {
            let receiver = pair.receiver.as_mut().expect("only a lossless module reaches itself");
            receiver
                .poll_until(&mut [&mut pair.sender], |receiver| receiver.record.events.len() >= pieces.len());
            let place = |event: &bench::Event| {
                pieces
                    .iter()
                    .position(|piece| matches!(event, bench::Event::Frame(.., bytes) if bytes == piece))
            };
            receiver.record.events.make_contiguous().sort_by_cached_key(place);
        }
        for piece in pieces {
            _ = pair.expect(piece);
        }
        pair.until(|sender| sender.record.finished.len() >= posted.len());
        let mut finished = std::mem::take(&mut pair.sender.record.finished);
        finished.sort_by(|a, b| b.cmp(a));
        assert_eq!(finished, posted, "each posted frame finishes once");
    }
    Ok(())
}

pub fn a_sent_frame_needs_no_further_call(mut pair: Pair<'_>) -> Checked {
    pair.establish();
    (0..20).for_each(|number| pair.send(&[number]));
    for number in 0..20 {
        let event = match &mut pair.receiver {
            Some(receiver) => {
                receiver.poll_until(&mut [], |receiver| {
                    pair.sender.serve();
                    !receiver.record.events.is_empty()
                });
                receiver.next_event(&mut [])
            }
            None => pair.sender.next_event(&mut []),
        };
        require_frame(event, &[number]);
    }
    Ok(())
}

pub fn ends_that_dial_each_other_lose_nothing(mut pair: Pair<'_>) -> Checked {
    let mut other = pair.receiver.take().ok_or(ALONE)?;
    let back = other.connect(&pair.sender.address());
    for number in 0..50 {
        pair.sender.send(pair.to, &[number], &mut [&mut other]);
        other.send(back, &[number, 1], &mut [&mut pair.sender]);
    }
    for number in 0..50 {
        assert_eq!(require_frame(other.next_event(&mut [&mut pair.sender]), &[number]), back);
        assert_eq!(require_frame(pair.sender.next_event(&mut [&mut other]), &[number, 1]), pair.to);
    }
    Ok(())
}

pub fn several_senders_are_told_apart(mut pair: Pair<'_>) -> Checked {
    let mut hub = pair.receiver.take().ok_or(ALONE)?;
    let mut senders: Vec<_> = (0..4).map(|_| bench::Worker::new(pair.sources[0]())).collect();
    for round in 0..3 {
        for (number, sender) in senders.iter_mut().enumerate() {
            let (to, payload) = (sender.connect(&hub.address()), [round, number as u8]);
            sender.send(to, &payload, &mut [&mut hub]);
            let from = require_frame(hub.next_event(&mut [sender]), &payload);
            assert_eq!(from, hub.connect(&sender.address()));
        }
    }
    Ok(())
}

pub fn a_sleeper_is_woken(mut pair: Pair<'_>) -> Checked {
    pair.establish();
    pair.receiver().module().descriptor().ok_or("the module has no descriptor")?;
    for number in 0..5 {
        pair.receiver().poll_until(&mut [], |receiver| {
            receiver.module().disarm();
            receiver.module().arm()
        });
        let to = pair.to;
        pair.sender.send(to, &[number], &mut []);
        pair.sender.module().flush();
        if let Some(receiver) = &mut pair.receiver {
            let descriptor = receiver.module().descriptor().expect("the descriptor stays");
            let timeout = TIMEOUT.try_into().expect("a timeout");
            assert_eq!(
                rustix::event::poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], Some(&timeout)),
                Ok(1)
            );
        } else {
            assert!(!pair.sender.module().arm(), "a module with a frame waiting must refuse to sleep");
        }
        pair.receiver().module().disarm();
        pair.expect(&[number]);
    }
    Ok(())
}

pub fn registered_memory_is_reached_only_while_offered(mut pair: Pair<'_>) -> Checked {
    let (back, to) = (pair.establish(), pair.to);
    let (offered, mut copy) = (pattern(100_000, 3).leak(), vec![0; 1000]);
    // SAFETY: the buffer is never freed.
    let key =
        unsafe { pair.sender.module().register(to, offered) }.ok_or("the module registers no memory")?;
    if !pair.receiver().module().can_get(back) {
        return Err("the peer cannot reach this process's memory");
    }
    // SAFETY: `copy` is ours to write.
    let get = |pair: &mut Pair<'_>, offset, copy: &mut [u8]| unsafe {
        pair.receiver().module().get(back, &key, offset, copy)
    };
    assert!(get(&mut pair, 99_000, &mut copy) && copy == pattern(100_000, 3)[99_000..]);
    assert!(!get(&mut pair, 99_001, &mut copy), "a get past the end must fail");
    assert!(pair.sender.module().revoke(&key));
    assert!(!get(&mut pair, 0, &mut copy), "a get with a revoked key must fail");
    assert_ne!(
        pair.receiver().module().put(back, &key, &[0; 8]),
        Put::Done,
        "a put with a revoked key must fail"
    );

    // SAFETY: as above.
    let key = unsafe { pair.sender.module().register(to, offered) }.expect("a second key");
    // SAFETY: nothing reads the buffer before the key is taken back.
    unsafe { pair.sender.module().allow_put(&key) };
    if pair.receiver().module().put(back, &key, &[9; 8]) == Put::Done {
        assert!(!pair.sender.module().revoke(&key), "a key that was used cannot be revoked");
        pair.sender.module().deregister(&key);
        assert_eq!(offered[..9], [&[9; 8], &pattern(9, 3)[8..]].concat());
    }
    Ok(())
}

pub fn packed_frames_keep_their_order_among_others(mut pair: Pair<'_>) -> Checked {
    pair.establish();
    let to = pair.to;
    for length in [1, 33, 480, 481, 5000] {
        let payload = pattern(length, length);
        let mut pack = |room: *mut [u8]| {
            assert!(room.len() >= length);
            // SAFETY: the room is lent for this call, and is long enough.
            unsafe { payload.as_ptr().copy_to(room.cast(), length) };
            length
        };
        match pair.sender.module().send_packed(to, &header(length as u64), length + 7, &mut pack) {
            Packed::Unsupported => return Err("the module takes only finished payloads"),
            packed => assert_eq!(packed, Packed::Sent(length)),
        }
        assert_eq!(pair.sender.module().send_packed(to, &header(0), length, &mut |_| 0), Packed::Sent(0));
        pair.send(b"next");
        pair.expect(&payload);
        pair.expect(b"next");
    }
    Ok(())
}

pub fn exposed_memory_is_read_without_a_frame(mut pair: Pair<'_>) -> Checked {
    let (back, to) = (pair.establish(), pair.to);
    let (source, into): (&[u8], *mut [u8]) = (pattern(100_000, 5).leak(), vec![0; 60_000].leak());
    // SAFETY: the source is never freed.
    let exposed =
        unsafe { pair.sender.module().expose(to, source) }.ok_or("the module has no adapter that reads")?;
    let receiver = pair.receiver.as_mut().ok_or(ALONE)?;
    receiver.poll_until(&mut [&mut pair.sender], |receiver| {
        // SAFETY: the buffer is never freed.
        let read = unsafe { receiver.module().read(back, &exposed.key, 40_000, into, 7) };
        assert_ne!(read, Read::Refused);
        read == Read::Begun
    });
    receiver.poll_until(&mut [&mut pair.sender], |receiver| receiver.record.finished == [7]);
    // SAFETY: the read has ended.
    assert!(unsafe { &*into } == &source[40_000..], "the wrong bytes were read");
    assert!(pair.sender.record.events.is_empty() && receiver.record.events.is_empty());
    Ok(())
}

pub fn the_last_frames_come_before_the_end(mut pair: Pair<'_>) -> Checked {
    let from = pair.establish();
    (0..10).for_each(|number| pair.send(&[number]));
    pair.until(|sender| sender.module().flush());
    let mut receiver = pair.receiver.ok_or(ALONE)?;
    drop(pair.sender);
    (0..10).for_each(|number| _ = require_frame(receiver.next_event(&mut []), &[number]));
    assert!(matches!(receiver.next_event(&mut []), bench::Event::Down(peer, _) if peer == from));
    Ok(())
}

pub fn a_peer_that_is_gone_is_reported(mut pair: Pair<'_>) -> Checked {
    pair.receiver.as_ref().ok_or(ALONE)?;
    let address = bench::Worker::new(pair.sources[1]()).address();
    let gone = pair.sender.connect(&address);
    let event = pair.sender.next_event(pair.receiver.as_mut().as_mut_slice());
    assert!(matches!(event, bench::Event::Down(peer, _) if peer == gone), "{event:?}");
    Ok(())
}

pub fn a_quiesced_peer_is_heard_no_more(mut pair: Pair<'_>) -> Checked {
    let from = pair.establish();
    let to = pair.to;
    pair.sender.send(to, b"late", &mut []);
    pair.receiver().module().quiesce(from);
    (0..1000).for_each(|_| _ = pair.receiver().poll());
    assert_eq!(pair.receiver().record.events.front(), None);
    Ok(())
}
