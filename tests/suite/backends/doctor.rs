//! `--doctor`.

use serde_json::{Value, json};

use super::*;

fn diagnose(fixture: &Fixture, scene: &str, options: &[&str]) -> (Option<i32>, Value) {
    let command = fixture.boks([options, &["--doctor", "--json"]].concat());
    let outcome = fixture
        .after(scene, &without_engines(fixture, command))
        .run();
    let report = serde_json::from_str(&outcome.stdout);
    (
        outcome.status.code(),
        report.unwrap_or_else(|_| panic!("{outcome:#?}")),
    )
}

fn working(report: &Value) -> Vec<&str> {
    let backends = report["backends"].as_array().unwrap().iter();
    let working = backends.filter(|backend| backend["works"] == true);
    working
        .map(|backend| backend["name"].as_str().unwrap())
        .collect()
}

#[test]
fn a_healthy_machine_is_ready() {
    let fixture = Fixture::new();
    let (status, report) = diagnose(&fixture, "exec", &[]);
    assert_eq!((status, &report["backend"]), (Some(0), &json!("native")));
    assert_eq!(working(&report), ["native", "landlock"]);
    let text = without_engines(&fixture, fixture.boks(["--doctor"]))
        .run()
        .ok();
    assert!(
        text.ends_with("Tools run on the native backend.\n"),
        "{text}"
    );
    assert!(text.contains("limit: if boks is killed"), "{text}");
}

#[test]
fn a_refusal_is_shown_with_its_fix_and_the_weaker_backend_is_not_taken_unasked() {
    let fixture = Fixture::new();
    for (scene, fix) in [
        (like_docker(), "seccomp=unconfined"),
        (
            "unshare then mount /dev/null /proc/uptime none bind then exec".into(),
            "systempaths=unconfined",
        ),
        (refusing(libc::SYS_pivot_root, libc::EPERM), "AppArmor"),
    ] {
        let (status, report) = diagnose(&fixture, &scene, &[]);
        assert_eq!((status, &report["backend"]), (Some(125), &json!("native")));
        assert_eq!(working(&report), ["landlock"]);
        assert!(report["backends"][0]["fixes"].to_string().contains(fix));
        let (status, report) = diagnose(&fixture, &scene, &["--backend", "landlock"]);
        assert_eq!((status, &report["backend"]), (Some(0), &json!("landlock")));
    }
}

#[test]
fn a_kernel_without_landlock_has_its_limits_listed() {
    let scene = refusing(libc::SYS_landlock_create_ruleset, libc::ENOSYS);
    let (status, report) = diagnose(&Fixture::new(), &scene, &[]);
    assert_eq!((status, working(&report)), (Some(0), vec!["native"]));
    let limits = report["backends"][0]["limits"].to_string();
    assert!(limits.contains("Linux 7.1") && limits.contains("abstract sockets"));
}

#[test]
fn a_bad_store_or_config_is_reported_with_the_rest() {
    let fixture = Fixture::new();
    let store = fixture.mkdir(fixture.store()).display().to_string();
    for (flag, problem) in [("noexec", "noexec"), ("ro", "Read-only")] {
        let scene = format!("unshare then mount none {store} tmpfs {flag} then exec");
        let (status, report) = diagnose(&fixture, &scene, &[]);
        assert_eq!(status, Some(125));
        assert!(report["store"]["problem"].to_string().contains(problem));
        assert!(
            report["store"]["fixes"]
                .to_string()
                .contains("BOKS_CACHE_DIR")
        );
    }
    fixture.config("[global]\nbakend = 'native'\n");
    let (status, report) = diagnose(&fixture, "exec", &[]);
    assert_eq!((status, working(&report)[0]), (Some(125), "native"));
    assert!(report["config"]["problem"].to_string().contains("bakend"));
}
