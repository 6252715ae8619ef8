//! The variables, accounts and facts about the machine that a tool finds.

use super::*;
use crate::support::Fixture;
use crate::support::oci::{Image, Layer};

#[test]
fn only_terminal_and_locale_settings_come_from_the_host() {
    let fixture = Fixture::new();
    let mut command = fixture.probe("", "env");
    let passed = [
        ("TERM", "xterm"),
        ("NO_COLOR", "1"),
        ("CI", "true"),
        ("TZ", "EST5EDT,M3.2.0,M11.1.0"),
    ];
    let kept = [
        "GITHUB_TOKEN",
        "EDITOR",
        "LD_LIBRARY_PATH",
        "ANYTHING",
        "SSH_AUTH_SOCK",
        "http_proxy",
    ];
    let env = command
        .envs(passed)
        .envs(kept.map(|name| (name, "canary")))
        .run()
        .ok();
    assert!(!env.contains("canary"), "{env}");
    for (name, value) in passed
        .into_iter()
        .chain([("HOME", "/boks/home"), ("PATH", "/usr/bin:/bin")])
    {
        assert!(
            env.contains(&format!("{name}={value}\n")),
            "no {name} in {env}"
        );
    }
}

#[test]
fn env_passes_or_sets_one_variable() {
    let fixture = Fixture::new();
    let mut command = fixture.probe(
        "--env GITHUB_TOKEN --env A=b=c,d --env UNSET",
        "getenv GITHUB_TOKEN then getenv A then getenv UNSET",
    );
    assert_eq!(
        command
            .env("GITHUB_TOKEN", "t")
            .run()
            .fails(1, &["not found"])
            .stdout,
        "t\nb=c,d\n"
    );
}

#[test]
fn a_locale_that_the_image_lacks_becomes_plain_utf_8() {
    let fixture = Fixture::new();
    let image = Image::probe()
        .layer(Layer::new().dir("usr/lib/locale/de_DE.utf8"))
        .layout(&fixture, "image");
    for (locale, inside) in [
        ("de_DE.UTF-8", "de_DE.UTF-8\n"),
        ("fr_FR.UTF-8", "C.UTF-8\n"),
        ("C", "C\n"),
    ] {
        let mut command = fixture.boks(["--image", &image, "probe", "getenv", "LANG"]);
        assert_eq!(command.env("LANG", locale).run().ok(), inside);
    }
}

#[test]
fn the_caller_has_an_account_beside_the_images_own() {
    let fixture = Fixture::new();
    let uid = fixture.uid();
    let passwd = format!("clash:x:{uid}:1::/home/clash:/bin/sh\npostgres:x:70:70::/:/bin/sh\n");
    let image = Image::probe()
        .layer(Layer::new().file("etc/passwd", passwd))
        .layout(&fixture, "image");
    let passwd = fixture
        .boks(["--image", &image, "probe", "cat", "/etc/passwd"])
        .run()
        .ok();
    let own: Vec<_> = passwd
        .lines()
        .filter(|line| line.contains(&format!(":x:{uid}:")))
        .collect();
    assert!(
        matches!(own[..], [line] if line.contains(":/boks/home:")),
        "{passwd}"
    );
    assert!(passwd.contains("postgres:x:70:"));
}

#[test]
fn the_cpu_count_is_the_hosts() {
    let fixture = Fixture::new();
    let steps = "cpus then cat /sys/devices/system/cpu/online";
    let outside = fixture.sh(&format!("probe {steps}")).run().ok();
    for options in ["", "--cap net"] {
        assert_eq!(fixture.probe(options, steps).run().ok(), outside);
    }
    let pinned = format!("taskset -c 0 {}", fixture.probe_line("", "cpus"));
    assert_eq!(fixture.sh(&pinned).run().ok(), "1\n");
    refused(fixture.probe("", "ls /sys/class"), ABSENT);
}
