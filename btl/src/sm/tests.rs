use super::record::POOLED;
use super::*;
use crate::conformance::{Event, Worker, bench};

#[test]
fn sm_conforms() {
    crate::conformance::run("sm", &[]);
}

#[test]
fn sm_conforms_without_single_copy() {
    crate::conformance::run("sm", &[("btl_sm_single_copy_mechanism", "none")]);
}

/// A worker whose `Sm` the test can reach into.
fn insider(bench: &weftline_opal::Bench<Box<dyn Module>>) -> (Sm, Address) {
    let mut sm = Sm::open(&Environment::new(
        &bench.params,
        &bench.runtime,
        &bench.runtime.diagnostics.log("btl", false),
    ))
    .unwrap();
    let address = sm.card().into_address();
    sm.start(&address).unwrap();
    (sm, address)
}

#[test]
fn a_corrupt_ring_is_an_error() {
    let far = [
        POOLED | 100,
        POOLED | (pool::BLOCK as u32 + 1),
        ring::LARGEST as u32 + 1,
        ring::SHORT | 9,
        u32::MAX,
    ];
    for label in far {
        let bench = bench("sm", &[]);
        let (mut victim, (sm, address)) = (Worker::new(bench.rail()), insider(&bench));
        let contact = postcard::from_bytes(&victim.card().contact).unwrap();
        let memory = sm.listener.dial(&contact, &address).unwrap();
        let mut writer = ring::Writer::new(memory);
        let offset = writer.reserve(8).unwrap();
        writer.words.write(offset, &(segment::POOL_BYTES as u64 - 99).to_ne_bytes());
        writer.publish(8, label, &Header::default());
        let Event::Down(_, fault) = victim.next_event(&mut []) else {
            panic!("label {label:#x} was delivered")
        };
        assert!(fault.to_string().contains("corrupt"), "{fault}");
    }
}

#[test]
fn a_caller_without_the_key_is_not_admitted() {
    let bench = bench("sm", &[]);
    let (mut victim, (sm, address)) = (Worker::new(bench.rail()), insider(&bench));
    let mut contact = victim.card().contact;
    *contact.last_mut().unwrap() ^= 1;
    let _ring = sm.listener.dial(&postcard::from_bytes(&contact).unwrap(), &address).unwrap();
    // Calls are taken in order, so the stranger's has been by the time that this one's has.
    let mut friend = Worker::new(bench.rail());
    let to = friend.connect(&victim.address());
    friend.send(to, b"hello", &mut []);
    assert!(matches!(victim.next_event(&mut []), Event::Frame(..)));
    assert_eq!(victim.known_peers(), 1);
}

#[test]
fn memory_that_could_shrink_is_refused() {
    let file = rustix::fs::memfd_create("unsealed", rustix::fs::MemfdFlags::ALLOW_SEALING).unwrap();
    rustix::fs::ftruncate(&file, 4096).unwrap();
    assert!(memory::Memory::<4096>::map(&file).is_err());
}

#[test]
fn a_cold_ring_is_heard() {
    let bench = bench("sm", &[]);
    let mut hub = Worker::new(bench.rail());
    let mut spokes: Vec<_> = (0..12).map(|_| Worker::new(bench.rail())).collect();
    for round in 0..3 {
        for (number, spoke) in spokes.iter_mut().enumerate() {
            let to = spoke.connect(&hub.address());
            spoke.send(to, &[round, number as u8], &mut []);
            let Event::Frame(_, _, payload) = hub.next_event(&mut []) else { panic!("no frame") };
            assert_eq!(payload, [round, number as u8]);
        }
        // In the first round the spokes don't have the hub's bells yet.
        for _ in 0..5000 {
            hub.poll();
            spokes.iter_mut().filter(|_| round > 0).for_each(|spoke| _ = spoke.poll());
        }
    }
}

#[test]
fn peers_that_hold_the_whole_pool_stop_nobody_else() {
    let bench = bench("sm", &[]);
    let mut sender = Worker::new(bench.rail());
    let idlers: Vec<_> = (0..20).map(|_| Worker::new(bench.rail())).collect();
    for idler in &idlers {
        let to = sender.connect(&idler.address());
        let piece = vec![0; sender.module().piece(to, 1 << 20)];
        while sender.module().send(to, &Header::default(), &piece) == Sent::Done {}
    }
    let mut reader = Worker::new(bench.rail());
    let to = sender.connect(&reader.address());
    let piece = vec![7; sender.module().piece(to, 1 << 20)];
    assert_eq!(piece.len(), ring::LARGEST);
    sender.send(to, &piece, &mut []);
    assert!(matches!(reader.next_event(&mut []), Event::Frame(_, _, payload) if payload == piece));
}

#[test]
fn a_peer_that_is_hung_up_on_hears_of_it() {
    let bench = bench("sm", &[]);
    let (mut first, mut second) = (Worker::new(bench.rail()), Worker::new(bench.rail()));
    let to = first.connect(&second.address());
    first.send(to, b"hello", &mut []);
    let Event::Frame(from, ..) = second.next_event(&mut []) else { panic!("no frame") };
    second.module().quiesce(from);
    assert!(matches!(first.next_event(&mut []), Event::Down(peer, _) if peer == to));
}

#[test]
fn a_buffer_is_not_given_back_while_a_living_peer_may_still_write_to_it() {
    let bench = bench("sm", &[]);
    let ((mut sm, _), writer) = (insider(&bench), Worker::new(bench.rail()));
    sm.connect(PeerId(0), &writer.address(), &writer.card());
    let key =
        sm.keys.register(&sm.segment, PeerId(0), std::ptr::slice_from_raw_parts_mut(std::ptr::null_mut(), 0));
    direct::claim_for_writing(&sm.segment, key.unwrap().0[0]);
    let quiescing = std::thread::spawn(move || sm.quiesce(PeerId(0)));
    // Past the point at which the wait is reported.
    std::thread::sleep(std::time::Duration::from_millis(10_500));
    assert!(!quiescing.is_finished());
    drop(writer);
    quiescing.join().unwrap();
}

#[test]
fn a_put_reaches_only_a_buffer_that_was_offered_for_one() {
    let bench = bench("sm", &[]);
    let (mut owner, mut writer) = (Worker::new(bench.rail()), Worker::new(bench.rail()));
    let to = owner.connect(&writer.address());
    owner.send(to, b"hello", &mut []);
    let Event::Frame(back, ..) = writer.next_event(&mut []) else { panic!("no frame") };
    let buffer: *mut [u8] = vec![1; 8].leak();
    for forged in [[buffer.addr() as u64, 8, 0], [0, buffer.addr() as u64, 8]] {
        assert_ne!(writer.module().put(back, &Key(forged), &[2; 8]), Put::Done);
    }
    for (is_allowed, length, result) in
        [(false, 8, Put::Refused), (true, 9, Put::Refused), (true, 4, Put::Done)]
    {
        // SAFETY: the buffer is never freed, and is read only after the last put.
        unsafe {
            let key = owner.module().register(to, buffer).unwrap();
            if is_allowed {
                owner.module().allow_put(&key);
            }
            assert_eq!(writer.module().put(back, &key, &vec![length; length.into()]), result);
        }
    }
    // SAFETY: as above.
    assert_eq!(unsafe { &*buffer }, [4, 4, 4, 4, 1, 1, 1, 1]);
}

#[test]
fn a_packer_that_gives_up_frees_no_unread_payload() {
    let bench = bench("sm", &[]);
    let (mut sender, mut receiver) = (Worker::new(bench.rail()), Worker::new(bench.rail()));
    let to = sender.connect(&receiver.address());
    sender.send(to, b"hello", &mut [&mut receiver]);
    receiver.next_event(&mut [&mut sender]);
    let (unread, rest_of_block) = (vec![1; pool::BLOCK / 8], pool::BLOCK / 8 * 7);
    sender.send(to, &unread, &mut []);
    let packed = sender.module().send_packed(to, &Header::default(), rest_of_block, &mut |_| 0);
    assert_eq!(packed, Packed::Sent(0));
    sender.send(to, &vec![2; unread.len()], &mut []);
    assert!(matches!(receiver.next_event(&mut []), Event::Frame(_, _, payload) if payload == unread));
}
