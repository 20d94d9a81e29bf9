use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use weftline_opal::placement::Placement;
use weftline_opal::rdma::{Gid, Protocol};
use weftline_opal::{Absent, Reach, WorkerId};

pub fn card(
    component: &str,
    rail: &str,
    reach: Reach,
    latency_ns: u32,
    bandwidth_mbps: u32,
    exclusivity: u32,
) -> Card {
    let mut card = Card::new(rail, reach);
    (card.component, card.latency_ns, card.overhead_ns) = (component.into(), latency_ns, 0);
    (card.bandwidth_mbps, card.exclusivity) = (bandwidth_mbps, exclusivity);
    card
}

fn port(rail: &str, latency_ns: u32, bandwidth_mbps: u32, exclusivity: u32) -> Card {
    card("net", rail, Reach::Fabric(rail.into()), latency_ns, bandwidth_mbps, exclusivity)
}

pub fn worker(number: u8, host: u64, cards: &[Card]) -> Profile {
    let mut profile = Profile::default();
    (profile.worker, profile.host.network, profile.cards) = (WorkerId([number; 16]), host, cards.into());
    profile
}

/// Each band's first size and rails.
pub fn chosen(ours: &Profile, theirs: &Profile) -> Vec<(u64, Vec<String>)> {
    let table = select(ours, theirs);
    let rails = |band: &Band| {
        band.routes.iter().map(|&route| ours.cards[table.routes[route].local].rail.clone()).collect()
    };
    table.bands.iter().map(|band| (band.from, rails(band))).collect()
}

pub fn band(from: u64, rails: &[&str]) -> (u64, Vec<String>) {
    (from, rails.iter().map(|&rail| rail.into()).collect())
}

#[test]
fn each_peer_gets_the_most_exclusive_module_that_reaches_it() {
    let cards = [
        card("self", "self", Reach::Worker, 0, 9, 300),
        card("sm", "sm", Reach::Host, 900, 9, 200),
        port("fast", 1, 99, 100),
    ];
    let me = worker(0, 0, &cards);
    assert_eq!(chosen(&me, &me), [band(0, &["self"])]);
    assert_eq!(chosen(&me, &worker(1, 0, &cards)), [band(0, &["sm"])]);
    assert_eq!(chosen(&me, &worker(2, 1, &cards)), [band(0, &["fast"])]);
    assert!(
        select(&me, &worker(1, 0, &cards)).candidates[1].reason.starts_with("fallback: its exclusivity, 100")
    );
}

#[test]
fn the_path_changes_where_the_cost_lines_cross() {
    // 1 µs + 8 ns a byte meets 16 µs + 0.5 ns a byte at 2000 bytes.
    let cards = [port("wide", 16_000, 16_000, 0), port("near", 1000, 1000, 0)];
    assert_eq!(
        chosen(&worker(0, 0, &cards), &worker(1, 1, &cards)),
        [band(0, &["near"]), band(2000, &["wide"])]
    );
}

#[test]
fn equal_rails_share_large_messages_and_a_slow_one_does_not() {
    let cards = [port("a", 10, 25_000, 0), port("b", 10, 10_000, 0), port("slow", 10, 1000, 0)];
    assert_eq!(
        chosen(&worker(0, 0, &cards), &worker(1, 1, &cards)),
        [band(0, &["a"]), band(STRIPE_FROM, &["a", "b"])]
    );
}

#[test]
fn an_unreachable_peer_has_a_reason_for_each_component() {
    let (mut ours, mut theirs) =
        (worker(0, 0, &[card("sm", "sm", Reach::Host, 1, 1, 1), port("a", 1, 1, 1)]), worker(1, 1, &[]));
    ours.absent.push(Absent {
        framework: "btl".into(),
        component: "other".into(),
        reason: "no device".into(),
    });
    theirs.cards.push(ours.cards[0].clone());
    theirs.absent.push(Absent {
        framework: "btl".into(),
        component: "net".into(),
        reason: "no cable".into(),
    });
    let table = select(&ours, &theirs);
    let reasons: Vec<_> = table.candidates.iter().map(|candidate| candidate.reason.as_str()).collect();
    assert_eq!(
        (table.routes.len(), &reasons[..]),
        (
            0,
            &["the peer is on another host", "the peer cannot use this component: no cable", "no device"][..]
        )
    );
}

#[test]
fn ranks_pair_their_own_adapters_and_keep_far_ones_as_fallbacks() {
    use Placement::{Far, Share, Spare};
    let host = |number: u8, placements: [Placement; 4]| {
        let adapter = |index: usize| {
            let mut card =
                card("net", &format!("mlx5_{index}"), Reach::Fabric("one".into()), 1000, 100_000, 9);
            card.placement = placements[index];
            card
        };
        worker(number, number.into(), &[0, 1, 2, 3].map(adapter))
    };
    let (a, b) = (host(0, [Spare, Share, Far, Far]), host(1, [Far, Far, Share, Spare]));
    assert_eq!(chosen(&a, &b), [band(0, &["mlx5_1"]), band(STRIPE_FROM, &["mlx5_1", "mlx5_0"])]);
    assert_eq!(chosen(&b, &a), [band(0, &["mlx5_2"]), band(STRIPE_FROM, &["mlx5_2", "mlx5_3"])]);
    let table = select(&a, &b);
    assert_eq!(
        table.candidates[0].reason,
        "chosen: several adapters are nearest to this rank's cores, and this one is assigned to it"
    );
    assert_eq!(table.candidates[2].reason, "fallback: another adapter is nearer to this rank's cores");
    assert_eq!(bands(&table.routes[2..], false).last().unwrap().routes.len(), 2);
}

fn interface(name: &str, address: &str) -> Card {
    let reach = Reach::Ip {
        addresses: address.split(' ').map(|one| one.parse().unwrap()).collect(),
        is_bridge: name.starts_with("br"),
    };
    card("ip", name, reach, 1, 1000, 1)
}

#[test]
fn a_shared_subnet_comes_first_a_bridge_last_and_ones_own_address_never() {
    let host = |n: u8| {
        let named = [
            ("lo", "127.0.0.1/8".into()),
            ("br0", format!("10.9.0.{n}/24")),
            ("twin", "172.17.0.1/16".into()),
            ("far", format!("10.{n}.0.1/24")),
            ("near", format!("2001:db8::{n}/64")),
        ];
        worker(n, n.into(), &named.map(|(name, address): (_, String)| interface(name, &address)))
    };
    let table = select(&host(1), &host(2));
    let verdicts: Vec<_> =
        table.candidates.iter().map(|c| (c.rail.as_deref().unwrap(), c.route.is_some())).collect();
    assert_eq!(verdicts, [("near", true), ("far", true), ("br0", true), ("lo", false), ("twin", false)]);
    assert_eq!(chosen(&host(1), &host(2)), [band(0, &["near"])]);
    assert!(table.candidates[4].reason.contains("same address"));
}

fn any_cards() -> impl Strategy<Value = Vec<Card>> {
    let address = || {
        prop::sample::select(vec![
            "127.0.0.1/8",
            "10.0.0.1/24",
            "10.0.0.2/24",
            "10.0.0.3/16",
            "10.0.1.1/24",
            "2001:db8::1/64",
            "2001:db8::2/64",
        ])
    };
    let ip = || {
        (prop::collection::vec(address().prop_map(|text| text.parse().unwrap()), 0..3), any::<bool>())
            .prop_map(|(addresses, is_bridge)| Reach::Ip { addresses, is_bridge })
    };
    let reach = prop_oneof![
        Just(Reach::Worker),
        Just(Reach::Host),
        (0..2u8).prop_map(|n| Reach::Fabric(n.to_string())),
        ip(),
        ip(),
        ip()
    ];
    let figure = || prop::sample::select(vec![0, 1, 1000, 1000, 25_000, u32::MAX]);
    let one = (0..2u8, 0..3u8, reach, figure(), figure(), 0..2u32, prop::bool::weighted(0.1));
    let one = one.prop_map(|(component, rail, reach, latency, bandwidth, exclusivity, lossless)| {
        let mut card =
            card(&component.to_string(), &rail.to_string(), reach, latency, bandwidth, exclusivity);
        card.abilities.set(Abilities::LOSSLESS, lossless);
        card
    });
    prop::collection::vec(one, 0..8)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 3000, ..ProptestConfig::default() })]

    #[test]
    fn both_ends_agree_and_use_only_what_reaches(a in any_cards(), b in any_cards(), host in 0..2u64) {
        let (a, b) = (worker(0, 0, &a), worker(1, host, &b));
        let (there, back) = (select(&a, &b), select(&b, &a));
        let mirrored: Vec<_> = back.routes.iter().map(|r| Route { local: r.remote, remote: r.local, ..r.clone() }).collect();
        prop_assert_eq!((&there.routes, &there.bands), (&mirrored, &back.bands));
        prop_assert_eq!(there.candidates.len(), a.cards.len());
        prop_assert!(there.bands.is_sorted_by(|a, b| a.from < b.from));
        for route in &there.routes {
            let (ours, theirs) = (&a.cards[route.local], &b.cards[route.remote]);
            prop_assert_eq!(&ours.component, &theirs.component);
            prop_assert!(reaches(&ours.reach, &theirs.reach, host == 0), "{:?} to {:?}", ours, theirs);
        }
        for route in there.bands.iter().flat_map(|band| &band.routes) {
            prop_assert!(there.routes.iter().all(|other| other.exclusivity <= there.routes[*route].exclusivity));
        }
    }
}

fn reaches(ours: &Reach, theirs: &Reach, one_host: bool) -> bool {
    match (ours, theirs) {
        (Reach::Worker, _) => false,
        (Reach::Host, _) => one_host && ours == theirs,
        (Reach::Ip { addresses: here, .. }, Reach::Ip { addresses: there, .. }) => {
            here.iter().flat_map(|a| there.iter().map(move |b| (a.addr(), b.addr()))).any(|(a, b)| {
                a.is_ipv4() == b.is_ipv4() && (one_host || (a != b && !a.is_loopback() && !b.is_loopback()))
            })
        }
        _ => ours == theirs,
    }
}

fn select(ours: &Profile, theirs: &Profile) -> Table {
    super::select(ours, theirs, &FabricMap::default())
}

fn rdma(rail: &str, protocol: Protocol, address: &str, bandwidth_mbps: u32) -> Card {
    let gid = Gid { index: 0, protocol, address: address.parse().unwrap() };
    card("rdma", rail, Reach::Rdma(vec![gid]), 1000, bandwidth_mbps, 1)
}

#[test]
fn rdma_ports_pair_by_link_layer_and_subnet_and_then_by_speed() {
    let host = |n: u8, subnet: &str| {
        let roce = rdma("roce", Protocol::RoceV2, &format!("10.0.0.{n}/24"), 10_000);
        worker(n, n.into(), &[roce, rdma("ib", Protocol::InfiniBand, &format!("{subnet}::{n}/64"), 100_000)])
    };
    assert_eq!(chosen(&host(1, "fe80"), &host(2, "fe80")), [band(0, &["ib"])]);
    assert_eq!(chosen(&host(1, "fe80"), &host(2, "fec0")), [band(0, &["roce"])]);
    assert!(
        select(&host(1, "fe80"), &host(2, "fec0")).candidates[1]
            .reason
            .contains("has InfiniBand in fec0::/64")
    );
}

/// Host 1 has the ports 11 and 12, and host 2 the port 21. From 11 two ways are equally short.
const MAP: &str = r#"
switchguid=0x1(1)
Switch 4 "near" # "a [1] 4xEDR"
[1] "one"[1](11) # "host" lid 1 4xEDR
[2] "far"[2] # "4xEDR" lid 0 1xSDR
[3] "far"[3] # "x" lid 0 4xQDR
Switch 4 "far"
[1][ext 6] "one"[2](12) # "host" lid 2 4xEDR
[4] "two"[1](21) # "host" lid 3 4xEDR
Ca 2 "one"
Ca 1 "two"
"#;

#[test]
fn the_better_connected_port_wins_and_one_off_the_map_keeps_its_figures() {
    let map = FabricMap::parse(MAP).unwrap();
    assert_eq!(map.distance(0x11, 0x21), Some(Distance { switches: 2, narrowest_mbps: 32_000 }));
    assert_eq!(map.distance(0x21, 0x11), map.distance(0x11, 0x21));
    let host = |n: u8, ports: &[&str]| {
        let port = |guid: &&str| rdma(guid, Protocol::InfiniBand, &format!("fe80::{guid}/64"), 100_000);
        worker(n, n.into(), &ports.iter().map(port).collect::<Vec<_>>())
    };
    let best = |ports| super::select(&host(1, ports), &host(2, &["21"]), &map).candidates.remove(0);
    assert_eq!(best(&["11", "12"]).rail.unwrap(), "12");
    assert!(best(&["11"]).reason.ends_with("through 2 switches and a link of 32 Gbit/s"));
    assert!(!best(&["99"]).reason.contains("switch"));
}

#[test]
fn a_map_reads_the_same_with_any_line_ending() {
    for ending in ["\r\n", "\r"] {
        let map = FabricMap::parse(&MAP.replace('\n', ending)).unwrap();
        assert_eq!(map.distance(0x11, 0x21), Some(Distance { switches: 2, narrowest_mbps: 32_000 }));
    }
}

#[test]
fn a_malformed_map_is_an_error_with_its_line() {
    for (damaged, line) in [
        (MAP.replace("[3] \"far\"", "[3] far"), 6),
        (MAP.replace("Ca 1 \"two\"", ""), 9),
        (MAP.replace("Ca 2", "Ca"), 10),
        ("hello".into(), 1),
        (String::new(), 1),
    ] {
        assert_eq!(FabricMap::parse(&damaged).unwrap_err().line, line, "{damaged}");
    }
}
