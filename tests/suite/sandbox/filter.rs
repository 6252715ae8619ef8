//! The seccomp filter and the other limits on what a tool may ask of the kernel.

use libc::{c_long, *};

use super::{NOT_PERMITTED, READ_ONLY, refused};
use crate::support::{Fixture, Run};

const PROFILES: [&str; 3] = ["", "--cap net,rw", "--cap ptrace"];
const MISSING: &str = "Function not implemented";

fn call(number: c_long, args: &str) -> String {
    format!("syscall {number} {args}")
}

#[test]
fn the_tool_has_no_capability_and_cannot_gain_one() {
    let fixture = Fixture::new();
    for scene in ["exec", "unshare root then exec"] {
        let status = fixture
            .after(scene, &fixture.probe("", "cat /proc/self/status"))
            .run()
            .ok();
        let sets = status.lines().filter(|line| line.starts_with("Cap"));
        assert_eq!(
            sets.filter(|line| line.ends_with("\t0000000000000000"))
                .count(),
            5,
            "{status}"
        );
        assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"));
    }
}

#[test]
fn each_namespace_is_new_and_net_shares_only_the_network() {
    let fixture = Fixture::new();
    for kind in ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"] {
        let step = format!("readlink /proc/self/ns/{kind}");
        let outside = fixture.sh(&format!("probe {step}")).run().ok();
        assert_ne!(fixture.probe("", &step).run().ok(), outside);
        assert_eq!(
            fixture.probe("--cap net", &step).run().ok() == outside,
            kind == "net"
        );
    }
}

#[test]
fn unknown_calls_look_missing_so_that_runtimes_fall_back() {
    const X32_GETPID: c_long = 0x4000_0000 | 39;

    let fixture = Fixture::new();
    for options in PROFILES {
        for number in [
            SYS_clone3,
            SYS_io_uring_setup,
            SYS_io_uring_enter,
            SYS_io_uring_register,
            999,
            X32_GETPID,
        ] {
            refused(fixture.probe(options, &call(number, "")), MISSING);
        }
        assert_eq!(fixture.probe(options, "thread").run().ok(), "in a thread\n");
    }
    refused(
        fixture.sh(&format!("probe {}", call(SYS_clone3, ""))),
        "Invalid argument",
    );
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_call_through_the_i386_interface_kills() {
    use std::os::unix::process::ExitStatusExt;

    let fixture = Fixture::new();
    // A kernel without that interface faults instead, and then there is nothing to filter.
    let has_i386 = fixture.sh("probe i386-call").run().status.success();
    for options in PROFILES {
        let signal = fixture.probe(options, "i386-call").run().status.signal();
        assert_eq!(signal, Some(if has_i386 { SIGSYS } else { SIGSEGV }));
    }
}

#[test]
fn the_tool_cannot_undo_its_mounts_or_make_a_namespace() {
    let fixture = Fixture::new();
    fixture.write(".env", "canary");
    let steps = [
        "unshare".into(),
        call(SYS_clone, &(CLONE_NEWUSER | SIGCHLD).to_string()),
        "mount none . none remount bind".into(),
        call(SYS_umount2, "=.env 2"),
        call(SYS_open_tree, "-100 =. 1"),
        call(SYS_fsopen, "=tmpfs"),
        call(SYS_setns, "0"),
        call(SYS_chroot, "=."),
    ];
    for options in PROFILES {
        for step in &steps {
            refused(fixture.probe(options, step), NOT_PERMITTED);
        }
    }
    fixture.sh("probe unshare").run().ok();
}

#[test]
fn boks_inside_boks_says_why_it_cannot_work() {
    let fixture = Fixture::new();
    let mut command = fixture.boks([
        "--mount",
        "../../bin",
        "sh@host",
        "-c",
        "../../bin/boks true@host",
    ]);
    command.run().fails(125, &["inside boks"]);
}

#[test]
fn keyrings_and_the_hosts_shared_memory_are_out_of_reach() {
    let fixture = Fixture::new();
    let join_keyring = call(SYS_keyctl, "1 0");
    let find_key = call(SYS_request_key, "=user =token 0 0");
    let scene = format!(
        "{join_keyring} then {} then exec",
        call(SYS_add_key, "=user =token =canary 6 -3")
    );
    fixture
        .after(&scene, &fixture.sh(&format!("probe {find_key}")))
        .run()
        .ok();
    refused(
        fixture.after(&scene, &fixture.probe("", &find_key)),
        NOT_PERMITTED,
    );

    let make_segment = call(SYS_shmget, &format!("7 4096 {}", IPC_CREAT | 0o600));
    let scene = format!(
        "unshare then {} then {make_segment} then exec",
        call(SYS_unshare, &CLONE_NEWIPC.to_string())
    );
    let find_segment = call(SYS_shmget, "7 0 0");
    fixture
        .after(&scene, &fixture.sh(&format!("probe {find_segment}")))
        .run()
        .ok();
    refused(
        fixture.after(&scene, &fixture.probe("", &find_segment)),
        super::ABSENT,
    );
}

#[test]
fn only_ordinary_socket_families_exist() {
    let fixture = Fixture::new();
    let socket = |family, kind, protocol| call(SYS_socket, &format!("{family} {kind} {protocol}"));
    for options in PROFILES {
        for step in [
            socket(AF_VSOCK, SOCK_STREAM, 0),
            socket(AF_ALG, SOCK_SEQPACKET, 0),
            socket(AF_PACKET, SOCK_RAW, 0),
            socket(AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT),
        ] {
            refused(fixture.probe(options, &step), "not supported");
        }
        fixture
            .probe(options, &socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE))
            .run()
            .ok();
    }
}

#[test]
fn tracing_takes_the_ptrace_capability_and_stops_short_of_init() {
    let fixture = Fixture::new();
    let trace_me = call(SYS_ptrace, "0");
    refused(fixture.probe("", &trace_me), NOT_PERMITTED);
    refused(
        fixture.probe("--cap ptrace", &call(SYS_ptrace, "16 1")),
        NOT_PERMITTED,
    );
    let read_own_memory = call(SYS_process_vm_readv, "2");
    refused(fixture.probe("", &read_own_memory), NOT_PERMITTED);
    fixture.probe("--cap ptrace", &read_own_memory).run().ok();
}

#[test]
fn kernel_settings_cannot_be_written_even_by_root() {
    let fixture = Fixture::new();
    // The sandbox's own, so nothing is harmed if this fails.
    let mut command = fixture.probe("", "write /proc/sys/kernel/hostname other");
    command.run().fails(1, &["probe write"]);
    if rustix::process::geteuid().is_root() {
        use std::os::unix::process::CommandExt;
        command
            .uid(0)
            .gid(0)
            .env("BOKS_CACHE_DIR", fixture.root().join("roots-store"));
        refused(command, READ_ONLY);
    }
}
