//! Which hosts `--allow-host` lets a tool reach, and which it does not.

use super::*;
use crate::support::fixture::Outcome;

/// In a network where every name that is asked for leads to an echo server on ports 443 and 22.
fn run(fixture: &Fixture, options: &str, steps: &str) -> Outcome {
    let resolver = fixture.write(fixture.root().join("resolv.conf"), "nameserver 127.0.0.1\n");
    let scene = format!(
        "mount {} /etc/resolv.conf none bind then dns-server 127.0.0.1:53 \
         then echo-server 0.0.0.0:443 then echo-server [::1]:444 then echo-server 0.0.0.0:22",
        resolver.display()
    );
    let mut outcome = in_own_network(fixture, &scene, &fixture.probe(options, steps)).run();
    outcome.stdout = outcome.stdout.splitn(4, '\n').last().unwrap().into();
    outcome
}

fn tunnel(fixture: &Fixture, options: &str, to: &str) -> Outcome {
    run(
        fixture,
        options,
        &format!("ask {PROXY} '{}hello'", tunnel_to(to)),
    )
}

#[test]
fn an_allowed_host_is_reached_and_the_others_are_listed() {
    let fixture = Fixture::new();
    let options = "--allow-host a.test --allow-host dns.test:443 --allow-host [::1]:444";
    for to in ["a.test:443", "A.TEST.:22", "dns.test:443", "[::1]:444"] {
        let reached = tunnel(&fixture, options, to);
        assert!(
            reached.stdout.ends_with("\r\n\r\nhello") && reached.stderr.is_empty(),
            "{reached:?}"
        );
    }
    for (to, rule) in [
        ("b.test:443", "b.test"),
        ("sub.a.test:443", "sub.a.test"),
        ("dns.test:22", "dns.test:22"),
        ("127.0.0.1:443", "127.0.0.1:443"),
    ] {
        let refused = tunnel(&fixture, options, to);
        assert!(refused.stdout.starts_with("HTTP/1.1 403 "), "{refused:?}");
        assert_eq!(
            refused.stderr,
            format!("boks: refused {to}; --allow-host {rule} allows it\n")
        );
        assert!(
            tunnel(&fixture, &format!("--allow-host {rule}"), to)
                .ok()
                .ends_with("hello")
        );
    }
}

#[test]
fn a_wildcard_does_not_reach_this_machine() {
    let fixture = Fixture::new();
    for (rule, to) in [
        ("*.a.test", "sub.a.test:443"),
        ("*.a.test", "dns.a.test:443"),
        ("*", "localhost:443"),
        ("*", "0x7f.1:443"),
        ("*", "[::ffff:127.0.0.1]:443"),
        ("*", "[::1]:444"),
    ] {
        let refused = tunnel(&fixture, &format!("--allow-host {rule}"), to);
        assert!(refused.stdout.starts_with("HTTP/1.1 403 "), "{refused:?}");
        assert!(
            refused.stderr.contains("which has a private address"),
            "{refused:?}"
        );
        let both = format!("--allow-host {rule} --allow-host {to}");
        assert!(tunnel(&fixture, &both, to).ok().ends_with("hello"));
    }
}

#[test]
fn raw_connections_and_lookups_go_nowhere() {
    let fixture = Fixture::new();
    for steps in [
        "connect 127.0.0.42:443",
        "resolve other.test:443",
        "connect b.test:443",
    ] {
        run(&fixture, "--allow-host a.test --allow-host *", steps).fails(1, &["probe "]);
        run(&fixture, "--cap net", steps).ok();
    }
}

#[test]
fn a_host_that_is_named_exactly_needs_no_proxy() {
    let fixture = Fixture::new();
    let options = "--allow-host a.test --allow-host b.test:443 --allow-host localhost:444";
    assert_eq!(
        run(
            &fixture,
            options,
            "ask a.test:22 one then ask b.test:443 two"
        )
        .ok(),
        "onetwo"
    );
    assert_eq!(
        run(
            &fixture,
            "--allow-host localhost:443",
            "ask 127.0.0.1:443 x"
        )
        .ok(),
        "x"
    );
    run(&fixture, options, "ask b.test:22").fails(1, &[REFUSED]);
    // A published port stays the tool's own.
    run(
        &fixture,
        "--allow-host a.test -p 8080:80",
        "echo-server 0.0.0.0:80",
    )
    .ok();
}

#[test]
fn the_list_of_refusals_is_bounded() {
    let fixture = Fixture::new();
    let step = |index| format!("ask {PROXY} '{}'", tunnel_to(&format!("h{index}.test:443")));
    let steps = (0..30).map(step).collect::<Vec<_>>().join(" then ");
    let said = run(&fixture, "--allow-host a.test", &steps).stderr;
    assert_eq!(said.lines().count(), 21);
    assert!(said.contains("refused 10 more connections"));
}

#[test]
fn hosts_come_from_entries_and_narrow_a_weaker_net() {
    let fixture = Fixture::new();
    fixture.config(format!(
        "[tools]\nlisted = {{ image = '{0}', command = 'probe', allow_hosts = ['a.test'] }}\n\
         open = {{ image = '{0}', command = 'probe', capabilities = ['net'] }}\n",
        fixture.probe_image()
    ));
    let reaches = |tool: &str, host: &str| {
        let line = format!("boks {tool} ask {host}:443 hello");
        let outcome = in_own_network(&fixture, "echo-server 0.0.0.0:443", &fixture.sh(&line)).run();
        outcome.stdout.ends_with("hello")
    };
    for (tool, expected) in [
        ("listed", [true, false]),
        ("--cap no-net listed", [false, false]),
        ("--cap net listed", [true, true]),
        ("open", [true, true]),
        ("--allow-host b.test open", [false, true]),
    ] {
        assert_eq!(
            ["a.test", "b.test"].map(|host| reaches(tool, host)),
            expected,
            "{tool}"
        );
    }
}

#[test]
fn the_tool_is_told_of_boks_proxy_and_never_of_the_callers() {
    let fixture = Fixture::new();
    fixture.config("[global]\npass_env = ['*_proxy']\n");
    let mut tool = fixture.probe("--allow-host a.test", "env");
    let told = tool
        .env("https_proxy", "http://me:s3cret@127.0.0.1:1")
        .run()
        .ok();
    assert!(told.contains(&format!("\nhttps_proxy=http://{PROXY}\n")) && !told.contains("s3cret"));
}

#[test]
fn a_bad_rule_is_an_error_that_names_it() {
    let fixture = Fixture::new();
    for (rule, phrase) in [
        ("https://a.test/", "no scheme or path"),
        ("a.*.test", "*.NAME"),
        ("a.test:0", "NAME[:PORT]"),
        ("localhost", "--forward"),
        ("0.0.0.0", "reserved"),
        ("@pipy", "@pypi"),
    ] {
        let refused = fixture.probe(&format!("--allow-host {rule}"), "args").run();
        refused.fails(125, &[rule, "command line", phrase]);
    }
}
