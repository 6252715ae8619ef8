//! `-p`, and the ports that an image declares.

use super::*;
use crate::support::oci::Image;

/// Stands for Jupyter: the subcommand `args` serves on the address that the label gives it.
fn labelled_like_jupyter(fixture: &Fixture) {
    let labels = serde_json::json!({
        "sh.boks.subcommand-args": r#"{"args": ["then", "echo-server", "0.0.0.0:8888"]}"#,
        "sh.boks.subcommand-ports": r#"{"args": ["8888"]}"#,
    });
    let image = Image::probe().set("Labels", labels);
    let image = image.layout(fixture, "labelled");
    fixture.config(format!(
        "[tools]\ntool = {{ image = '{image}', command = 'probe' }}\n"
    ));
    fixture.boks(["--pull", "tool"]).run().ok();
}

/// The addresses that listen in the network of `session`, as the kernel writes them.
fn listeners(session: &Session) -> Vec<String> {
    let table =
        |name| std::fs::read_to_string(format!("/proc/{}/net/{name}", session.pid().as_raw_pid()));
    let tables = table("tcp").unwrap() + &table("tcp6").unwrap_or_default();
    let rows = tables
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[3] == "0A")
        .map(|row| row[1].into())
        .collect()
}

#[test]
fn a_labelled_server_answers_on_the_hosts_loopback_and_nowhere_else() {
    let fixture = Fixture::new();
    labelled_like_jupyter(&fixture);
    // The "host" is a network of the test's own, where a client follows once the tool is up.
    let start = |line: &str| {
        let script = format!(
            "exec 3<&0; boks {line} then args up then sleep 30000 & read _ <&3
             probe ask 127.0.0.1:8888 answered; probe ask 127.0.0.2:8888 elsewhere; kill $!"
        );
        let mut session =
            Session::piped(fixture.after("unshare net then exec", &fixture.sh(&script)));
        session.expect("up\n");
        let listening = listeners(&session);
        session.send("\n");
        (listening, session.finish().1)
    };
    for options in ["", "--cap net"] {
        let (listening, said) = start(&format!("{options} tool args"));
        assert_eq!(listening, ["0100007F:22B8"], "{options}");
        assert!(
            said.starts_with("answered") && said.contains(REFUSED),
            "{said}"
        );
        assert_eq!(start(&format!("{options} tool cwd")).0, [""; 0]);
    }
    // What the user types is the user's business.
    let (listening, said) = start("--cap net tool echo-server 0.0.0.0:8888");
    assert_eq!(
        (&listening[0][..], &said[..]),
        ("00000000:22B8", "answeredelsewhere")
    );
}

#[test]
fn a_label_opens_no_way_out() {
    let fixture = Fixture::new();
    labelled_like_jupyter(&fixture);
    let run = |options: &str| {
        let line = format!("boks {options} tool args then ask 127.0.0.1:7000 out");
        in_own_network(&fixture, "echo-server 127.0.0.1:7000", &fixture.sh(&line)).run()
    };
    run("").fails(1, &["probe ask", REFUSED]);
    assert!(run("--cap net").ok().ends_with("out"));
}

#[test]
fn a_confined_tool_gets_sockets_from_the_user_but_not_from_a_label() {
    let fixture = Fixture::new();
    labelled_like_jupyter(&fixture);
    fixture.config(
        fixture
            .read(fixture.home.join(".config/boks/boks.toml"))
            .replace(" }", ", confined = true }"),
    );
    let run = |line| in_own_network(&fixture, "args", &fixture.sh(line)).run();
    run("boks tool args").fails(1, &["probe echo-server"]);
    run("boks -p 8888 tool args").ok();
}

#[test]
fn flags_move_or_drop_a_declared_port() {
    let fixture = Fixture::new();
    labelled_like_jupyter(&fixture);
    let explain = |options| {
        fixture
            .sh(&format!("boks --explain {options} tool args"))
            .run()
    };
    assert!(
        explain("")
            .ok()
            .contains("publish port 8888 at 127.0.0.1:8888")
    );
    let moved = explain("-p 9000:8888").ok();
    assert!(moved.contains("at 127.0.0.1:9000") && !moved.contains("at 127.0.0.1:8888"));
    assert!(!explain("--cap no-net").ok().contains("publish port"));
    for remap in [
        "--cap net -p 9000:8888",
        "--cap net -p auto:1",
        "--cap net --forward 1:a.test:1",
    ] {
        explain(remap).fails(125, &["with net", "--allow-host '*'"]);
    }
}

#[test]
fn a_port_is_reached_on_whichever_address_the_tool_chose() {
    let fixture = Fixture::new();
    for inner in [
        "0.0.0.0:3000",
        "127.0.0.1:3000",
        "[::1]:3000",
        "[::]:3000",
        "0.0.0.0:80",
    ] {
        let (_, port) = inner.rsplit_once(':').unwrap();
        let steps = format!("echo-server {inner} then read-line");
        let (_tool, address) = published(fixture.probe(&format!("-p auto:{port}"), &steps));
        assert_eq!(ask(address, "hello"), "hello", "{inner}");
    }
}

#[test]
fn a_client_waits_for_a_tool_that_is_not_listening_yet() {
    let fixture = Fixture::new();
    let steps = "read-line then sleep 50 then echo-server 127.0.0.1:3000 then read-line";
    let (mut tool, address) = published(fixture.probe("-p auto:3000", steps));
    let mut early = connect(address);
    early.write_all(b"early").unwrap();
    early.shutdown(Shutdown::Write).unwrap();
    tool.send("\n");
    assert_eq!(std::io::read_to_string(early).unwrap(), "early");
}

#[test]
fn open_connections_end_with_the_tool_and_leave_its_port_free() {
    let fixture = Fixture::new();
    let steps = "echo-server 0.0.0.0:3000 then read-line";
    let (mut tool, address) = published(fixture.probe("-p auto:3000 -p auto:3001", steps));
    tool.expect("is published at ");
    let unserved = tool.expect("\n").parse().unwrap();
    let (mut served, mut waiting) = (connect(address), connect(unserved));
    served.write_all(b"x").unwrap();
    served.read_exact(&mut [0]).unwrap();
    tool.send("\n");
    let (status, said) = tool.finish();
    assert!(status.success() && !said.contains("boks:"), "{said}");
    assert_eq!(served.read(&mut [0]).unwrap(), 0);
    assert_eq!(
        waiting.read(&mut [0]).unwrap_err().kind(),
        std::io::ErrorKind::ConnectionReset
    );
    fixture
        .probe(&format!("-p {}:3000", address.port()), "args")
        .run()
        .ok();
}

#[test]
fn a_port_in_use_is_an_error_before_the_tool_starts() {
    let fixture = Fixture::new();
    let run = |options| {
        let tool = fixture.probe(options, "args started");
        in_own_network(&fixture, "echo-server 127.0.0.1:3000", &tool).run()
    };
    let failed = run("-p 3000").fails(125, &["127.0.0.1:3000", "in use", "-p auto:3000"]);
    assert!(!failed.stdout.contains("started"));
    run("-p 80").fails(125, &["only root"]);
    assert!(run("-p 3001:3000").ok().contains("started"));
}

#[test]
fn under_net_only_the_any_address_is_rewritten() {
    let fixture = Fixture::new();
    fixture.config(format!(
        "[tools.t]\nimage = '{}'\ncommand = 'probe'\n\
         args.args = ['--ip=0.0.0.0', 'tcp://0.0.0.0:1/', '10.0.0.0', '0.0.0.0/0']\n",
        fixture.probe_image()
    ));
    assert_eq!(
        fixture.sh("boks --cap net t args 0.0.0.0").run().ok(),
        "--ip=127.0.0.1\ntcp://127.0.0.1:1/\n10.0.0.0\n0.0.0.0/0\n0.0.0.0\n"
    );
}
