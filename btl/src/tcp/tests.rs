use super::*;
use crate::conformance::{Event, Parameters, Worker, bench};
use crate::{Flow, Payload, Placement};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use weftline_opal::fork::Private;

const LOOPBACK: Parameters<'_> = &[("btl_tcp_if_include", "127.0.0.1/32")];

fn contact(worker: &Worker) -> Contact {
    postcard::from_bytes(&worker.card().contact).unwrap()
}

#[test]
fn tcp_conforms() {
    crate::conformance::run("tcp", LOOPBACK);
}

#[test]
fn ends_that_dial_each_other_keep_one_connection() {
    let bench = bench("tcp", LOOPBACK);
    for round in 0..100 {
        let (mut a, mut b) = (Worker::new(bench.rail()), Worker::new(bench.rail()));
        let to_b = a.connect(&b.address());
        (0..round % 5).for_each(|_| _ = (a.poll(), b.poll()));
        let to_a = b.connect(&a.address());
        a.send(to_b, b"a", &mut [&mut b]);
        b.send(to_a, b"b", &mut [&mut a]);
        assert!(matches!(
            (a.next_event(&mut [&mut b]), b.next_event(&mut [&mut a])),
            (Event::Frame(..), Event::Frame(..))
        ));
        let listening = [&a, &b].map(|worker| format!("0100007F:{:04X}", contact(worker).ports[0]));
        a.poll_until(&mut [&mut b], |_| {
            let table = std::fs::read_to_string("/proc/thread-self/net/tcp").unwrap();
            let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
            rows.filter(|row| row[3] == "01" && listening.contains(&row[1].into())).count() == 1
        });
    }
}

#[test]
fn strangers_get_nothing_and_stop_nobody() {
    let bench = bench("tcp", LOOPBACK);
    let (mut victim, mut friend) = (Worker::new(bench.rail()), Worker::new(bench.rail()));
    let listener = SocketAddr::from(([127, 0, 0, 1], contact(&victim).ports[0]));
    let mut strangers: Vec<_> = (0..300).map(|_| TcpStream::connect(listener).unwrap()).collect();
    for (number, stranger) in strangers.iter_mut().enumerate() {
        stranger.write_all(&vec![0xff; [0, 3, 5000][number % 3]]).unwrap();
    }
    let to = friend.connect(&victim.address());
    friend.send(to, b"hello", &mut [&mut victim]);
    assert!(matches!(victim.next_event(&mut [&mut friend]), Event::Frame(..)) && victim.known_peers() == 1);
    let mut heard = Vec::new();
    strangers[0].read_to_end(&mut heard).unwrap();
    assert_eq!(
        heard.len(),
        size_of::<handshake::Challenge>(),
        "the oldest was challenged, and then hung up on"
    );
}

#[test]
fn whoever_else_answers_learns_no_key_and_is_not_believed() {
    let bench = bench("tcp", LOOPBACK);
    let (mut caller, impostor) = (Worker::new(bench.rail()), TcpListener::bind("127.0.0.1:0").unwrap());
    let (mut card, key) = (caller.card(), [7; 32]);
    card.contact =
        postcard::to_stdvec(&Contact { key, ports: vec![impostor.local_addr().unwrap().port()] }).unwrap();
    caller.connect(&card.into_address());
    let mut socket = impostor.accept().unwrap().0;
    socket.write_all(&[&b"weftline"[..], &[1; 16 + size_of::<handshake::Verdict>()]].concat()).unwrap();
    assert!(
        matches!(caller.next_event(&mut []), Event::Down(_, fault) if fault.to_string().contains("other than the peer"))
    );
    let mut heard = Vec::new();
    socket.read_to_end(&mut heard).unwrap();
    assert!(!heard.is_empty() && !heard.windows(8).any(|part| part == &key[..8]));
}

#[derive(Default)]
struct Frames(Vec<(Header, Vec<u8>)>);

impl Sink for Frames {
    fn frame(&mut self, _: PeerId, header: Header, payload: Payload<'_>) -> Flow {
        self.0.push((header, payload.to_vec()));
        Flow::Continue
    }
    fn introduced(&mut self, _: &[u8]) -> Option<PeerId> {
        None
    }
    fn down(&mut self, _: PeerId, _: Fault) {}
}

/// Places every frame that it is asked about in one buffer.
struct Placer(Vec<u8>);

impl Sink for Placer {
    fn frame(&mut self, _: PeerId, _: Header, _: Payload<'_>) -> Flow {
        Flow::Continue
    }
    fn place(&mut self, _: PeerId, _: Header, _: usize) -> Option<Placement> {
        // SAFETY: the test leaves the buffer where it is, and uses it only between reads.
        Some(unsafe { Placement::of(&raw mut self.0[..]) })
    }
    fn introduced(&mut self, _: &[u8]) -> Option<PeerId> {
        None
    }
    fn down(&mut self, _: PeerId, _: Fault) {}
}

#[test]
fn a_handshake_between_large_frames_costs_no_second_copy_but_a_burst_is_read_whole() {
    const LARGE: usize = 100 << 10;
    let (mut writer, reader) = UnixStream::pair().unwrap();
    reader.set_nonblocking(true).unwrap();
    let (mut stream, mut scratch) = (Stream::new(Private::new(reader.into())), Scratch::new());
    let mut sink = Placer(vec![0; LARGE]);
    // Sends frames, and gives the bytes that the first read has placed and the number of reads.
    let mut send = |length: usize, frames| {
        let frame = [&[0; 24][..], &(length as u32).to_ne_bytes(), &vec![1; length]].concat();
        writer.write_all(&frame.repeat(frames)).unwrap();
        sink.0.fill(0);
        assert!(stream.read(PeerId(0), &mut scratch, &mut sink).unwrap());
        let placed = sink.0.iter().filter(|&&byte| byte == 1).count();
        let mut reads = 1;
        while stream.read(PeerId(0), &mut scratch, &mut sink).unwrap() {
            reads += 1;
        }
        (placed, reads)
    };
    assert!(send(LARGE, 1).0 > 90 << 10);
    send(40, 1);
    assert!(send(LARGE, 1).0 < 2 << 10);
    assert_eq!(send(36, 1000).1, 2);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

    #[test]
    fn frames_survive_any_cuts_and_rubbish_after_them_is_harmless(
        payloads in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..300), 0..8),
        rubbish in prop::collection::vec(prop_oneof![Just(0_u8), any::<u8>()], 0..200),
        cut in 1..100_usize,
    ) {
        let frames: Vec<_> = payloads.into_iter().map(|payload| (Header([payload.len() as u64; 3]), payload)).collect();
        let encode = |(header, payload): &(Header, Vec<u8>)| [&header.0.map(u64::to_ne_bytes).concat()[..], &(payload.len() as u32).to_ne_bytes(), payload].concat();
        let bytes: Vec<u8> = frames.iter().flat_map(encode).chain(rubbish).collect();
        let (mut writer, reader) = UnixStream::pair().unwrap();
        let (mut stream, mut scratch, mut got) = (Stream::new(Private::new(reader.into())), Scratch::new(), Frames::default());
        let _ = bytes.chunks(cut).try_for_each(|part| writer.write_all(part).and_then(|()| stream.read(PeerId(0), &mut scratch, &mut got).map(drop)));
        prop_assert_eq!(&got.0[..frames.len()], frames);
    }
}
