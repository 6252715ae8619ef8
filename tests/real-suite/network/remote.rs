//! Wildcards, between two machines that are network namespaces of the test's own.

use super::*;

/// The addresses count as public. Neither namespace has a route to anywhere else.
const TWO_MACHINES: &str = r#"set -e
    PATH=$PATH:/usr/sbin
    rm -f ../up
    mkfifo ../up
    unshare --net probe echo-server 0.0.0.0:7 then write ../up '' then sleep 60000 >/dev/null 2>&1 &
    far=$!
    trap 'kill $far' EXIT
    cat ../up
    ip link add near type veth peer name far netns $far
    ip address add 11.0.0.1/24 dev near
    ip address add 11.0.0.3/24 dev near
    ip link set near up
    nsenter --net=/proc/$far/ns/net sh -c 'ip address add 11.0.0.2/24 dev far; ip link set far up'
    for to in $TARGETS; do
        printf 'CONNECT %s:7 HTTP/1.1\r\n\r\nreached %s\n' $to $to | sh -c "$TOOL"
    done"#;

#[test]
fn a_wildcard_reaches_public_hosts_but_not_this_machines_public_address() {
    let fixture = Fixture::new();
    let hosts = "11.0.0.2 far.a.test far.b.test\n11.0.0.1 own.a.test\n11.0.0.3 second.a.test\n";
    fixture.write("../hosts", hosts);
    let reached = |rule: &str| {
        let mut script = fixture.sh(TWO_MACHINES);
        script.env(
            "TARGETS",
            "far.a.test far.b.test 11.0.0.2 own.a.test second.a.test",
        );
        script.env(
            "TOOL",
            fixture.probe_line(&format!("--allow-host '{rule}'"), "talk 127.0.0.1:61080"),
        );
        let scene = "unshare net root then mount ../hosts /etc/hosts none bind \
                     then echo-server 0.0.0.0:7 then run";
        let said = fixture.after(scene, &script).run().ok();
        let names = said
            .lines()
            .filter_map(|line| line.strip_prefix("reached "));
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(reached("*.a.test"), "far.a.test");
    assert_eq!(reached("*"), "far.a.test far.b.test 11.0.0.2");
    assert_eq!(
        reached("own.a.test,second.a.test"),
        "own.a.test second.a.test"
    );
}
