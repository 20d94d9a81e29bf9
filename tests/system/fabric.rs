//! Sweeps of fabrics that ibsim simulates, against `ibnetdiscover`.

use crate::lab::Lab;
use std::collections::BTreeSet;

/// Has parallel links, loops, a cable from a switch to itself, and a host with two ports.
fn irregular(seed: u64) -> String {
    let (mut rng, mut nodes) = (fastrand::Rng::with_seed(seed), vec![Vec::new(); 20]);
    let name = |node: usize| format!("\"{}{node}\"", if node < 8 { "host" } else { "switch" });
    let mut cables: Vec<_> = (9..20).map(|node| (node, rng.usize(8..node))).collect();
    cables.extend([(8, 9), (8, 9), (10, 10)]);
    cables.extend([0, 0, 1, 2, 3, 3, 4, 5, 6, 7, 11, 12, 13, 19].map(|node| (node, rng.usize(8..20))));
    for (a, b) in cables {
        let (own, other) = (nodes[a].len() + 1, nodes[b].len() + 1 + usize::from(a == b));
        nodes[a].push(format!("[{own}]\t{}[{other}]\n", name(b)));
        nodes[b].push(format!("[{other}]\t{}[{own}]\n", name(a)));
    }
    nodes
        .iter()
        .enumerate()
        .map(|(node, links)| {
            format!(
                "{}\t{}\n{}\n",
                if node < 8 { "Hca\t2" } else { "Switch\t24" },
                name(node),
                links.concat()
            )
        })
        .collect()
}

/// Each node's lines, without the spacing.
fn records(lab: &Lab, file: &str) -> BTreeSet<String> {
    let text = std::fs::read_to_string(lab.folder.path().join(file)).unwrap();
    text.split("\n\n")
        .filter(|record| record.starts_with("vendid"))
        .map(|record| record.split_whitespace().collect())
        .collect()
}

fn fault(command: &str) -> String {
    format!("echo '{command}' >$SIM_CONSOLE; sleep 0.5")
}

#[test]
fn the_nodes_and_links_equal_those_of_ibnetdiscover_and_ibsim_loads_them() {
    let lab = lab!("ibsim", "ibnetdiscover", "opensm");
    lab.sh("fat-tree 2 >0; fat-tree 8 >1").ok();
    (2..6).for_each(|seed| _ = lab.write(&seed.to_string(), irregular(seed)));
    for (file, nodes) in [7, 208, 20, 20, 20, 20].into_iter().enumerate() {
        let (manager, start) =
            (if file == 2 { "--sm" } else { "" }, if file == 3 { "SIM_HOST=switch9" } else { "" });
        lab.sh(&format!("{start} sim-fabric {manager} {file} sh -c 'weftline fabric >ours && ibnetdiscover >theirs' && sim-fabric ours ibnetdiscover >again")).ok();
        assert_eq!((records(&lab, "ours").len(), records(&lab, "ours")), (nodes, records(&lab, "theirs")));
        assert_eq!(records(&lab, "again"), records(&lab, "ours"));
        lab.sh("for map in ours theirs; do weftline explain --mca selection_fabric_map $map || exit; done")
            .quiet();
    }
}

#[test]
fn everything_is_found_although_a_link_drops_a_tenth_of_its_datagrams() {
    let lab = lab!("ibsim");
    lab.write("script", format!("weftline fabric >clean; {}; weftline fabric >lossy && ! weftline fabric --mca fabric_retries 0 --mca fabric_timeout_budget 0 >/dev/null", fault("Error \"leaf0\"[1] 10")));
    lab.sh("fat-tree 8 >tree; sim-fabric tree bash script").ok().says("used up fabric_timeout_budget");
    assert_eq!((records(&lab, "lossy").len(), records(&lab, "lossy")), (208, records(&lab, "clean")));
}

#[test]
fn a_switch_that_does_not_answer_is_named_and_the_rest_is_marked_incomplete() {
    let lab = lab!("ibsim");
    lab.write(
        "script",
        format!(
            "{}; weftline fabric --json >json; weftline fabric --dot | grep INCOMPLETE; weftline fabric",
            fault("Error \"leaf3\" 100")
        ),
    );
    let ran = lab.sh("fat-tree 4 >tree; sim-fabric tree bash script");
    ran.exits(1)
        .prints("label=\"INCOMPLETE\"")
        .prints("# INCOMPLETE: timeout")
        .says("found 33 nodes")
        .says("no answer for the node behind 0x")
        .says("\"spine2\" port 2");
    assert_eq!(lab.sh("cat json").json()["complete"], false);
}

#[test]
fn the_summary_begins_with_the_narrowest_link() {
    let script = r#"fat-tree 4 | sed 's/"leaf5"\[2\]$/& w=1/; s/"host11"\[1\]$/& w=1/' >tree; sim-fabric tree weftline fabric"#;
    let ran = lab!("ibsim").sh(script);
    let worst =
        ran.ok().err.lines().skip_while(|line| !line.contains("run below")).nth(1).unwrap_or_default();
    ran.require(worst.contains("\"host11\" port 1") && worst.contains("1xSDR instead of"), "that link first");
}

#[test]
fn no_port_and_a_malformed_map_get_their_fixes() {
    let lab = lab!();
    lab.sh("weftline fabric").exits(1).says("no InfiniBand port").says("ib_umad");
    lab.write("map", "Switch 4 \"a\"\n[1] b\n");
    lab.sh("weftline explain --mca selection_fabric_map map").exits(1).says("line 2");
}
