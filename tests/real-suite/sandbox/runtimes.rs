//! Language runtimes and system tools under the filter, with no network.

use super::account;
use crate::support::{Run, Session, eventually};

#[test]
fn python_has_processes_threads_terminals_and_loopback() {
    let fixture = account();
    fixture.write(
        "main.py",
        "import asyncio, http.server, multiprocessing, os, threading, time, urllib.request
if __name__ == '__main__':
    multiprocessing.Lock()
    for method in 'fork', 'spawn', 'forkserver':
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    asyncio.run(asyncio.to_thread(time.sleep, 0.1))
    keyboard, terminal = os.openpty()
    os.write(keyboard, b'key\\n')
    assert os.read(terminal, 9) == b'key\\n' and os.ttyname(terminal) == '/dev/pts/0'
    server = http.server.HTTPServer(('localhost', 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(urllib.request.urlopen(f'http://localhost:{server.server_port}/main.py').status, os.cpu_count())
",
    );
    let cpus = fixture.sh("getconf _NPROCESSORS_ONLN").run().ok();
    assert_eq!(
        fixture.boks(["python3", "main.py"]).run().ok(),
        format!("200 {cpus}")
    );
}

#[test]
fn node_has_workers_children_and_loopback() {
    let script = "
        new (require('worker_threads').Worker)('', { eval: true }).on('exit', () => {
            const server = require('http').createServer((_, reply) => reply.end(
                require('child_process').execSync('echo child')));
            server.listen(0, '127.0.0.1', async () => {
                process.stdout.write(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text());
                process.exit(require('os').networkInterfaces().lo ? 0 : 1);
            });
        });";
    let outcome = account()
        .boks(["node", "--no-warnings", "-e", script])
        .run();
    assert_eq!(outcome.ok(), "child\n");
}

#[test]
fn the_jvm_compiles_runs_and_counts_its_processors() {
    let fixture = account();
    fixture.write(
        "Main.java",
        "class Main { public static void main(String[] args) throws Exception {
            new ProcessBuilder(\"true\").start().waitFor();
            System.out.println(Runtime.getRuntime().availableProcessors() + System.getProperty(\"user.home\"));
        } }",
    );
    let cpus = std::thread::available_parallelism().unwrap();
    assert_eq!(
        fixture.boks(["java", "Main.java"]).run().ok(),
        format!("{cpus}/boks/home\n")
    );
}

#[test]
fn gcc_builds_a_program_that_runs_inside_and_outside() {
    let fixture = account();
    fixture.write(
        "main.c",
        "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n",
    );
    let build = ["sh", "-c", "gcc -O2 main.c && ./a.out"];
    fixture
        .boks(build)
        .run()
        .fails(1, &["Read-only file system"]);
    assert_eq!(
        fixture
            .boks([&["--cap", "rw"], &build[..]].concat())
            .run()
            .ok(),
        "built\n"
    );
    assert_eq!(fixture.sh("./a.out").run().ok(), "built\n");
}

#[test]
fn a_go_program_runs() {
    assert_eq!(
        account().boks(["shfmt"]).feed("if  true;then a;fi").ok(),
        "if true; then a; fi\n"
    );
}

#[test]
fn a_tracer_works_with_ptrace_only() {
    let fixture = account();
    let trace = ["strace", "-f", "-e", "execve", "true"];
    fixture
        .boks(trace)
        .run()
        .fails(1, &["Operation not permitted"]);
    fixture
        .boks([&["--cap", "ptrace"], &trace[..]].concat())
        .run()
        .fails(0, &["execve("]);
}

#[test]
fn an_archive_of_someone_elses_files_extracts_as_the_callers() {
    let fixture = account();
    fixture.write("../file", "");
    let script = "tar -C .. --owner 1234 -c file | boks --cap rw tar -x && stat -c %u file";
    assert_eq!(
        fixture.sh(script).run().ok(),
        format!("{}\n", fixture.uid())
    );
}

#[test]
fn whoami_ssh_and_git_work_for_a_uid_that_has_no_account() {
    let fixture = account();
    let run = |words: &[&str]| fixture.boks(words).env("USER", "someone").run().ok();
    let name = run(&["whoami"]);
    assert!(run(&["ssh", "-G", "host"]).contains(&format!("user {name}")));
    let commit = "git init -q . && git -c user.email=a@example.org commit -q --allow-empty -m first && git log --format=%an";
    assert_eq!(run(&["--cap", "rw", "sh", "-c", commit]), name);
}

#[test]
fn a_missing_locale_brings_neither_warnings_nor_ascii() {
    let fixture = account();
    let mut command = fixture.boks(["bash", "-c", "perl -e 1; word=é; echo ${#word}"]);
    let outcome = command.env("LC_ALL", "sv_SE.UTF-8").run();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("1\n", ""));
}

#[test]
fn a_real_ssh_agent_answers_only_when_granted() {
    let fixture = account();
    let socket = fixture.home.join("agent");
    let mut agent = fixture.command("ssh-agent");
    agent.arg("-Da").arg(&socket);
    let _agent = Session::piped(agent);
    eventually("the agent listens", || socket.exists().then_some(()));
    let run = |script| fixture.sh(script).env("SSH_AUTH_SOCK", &socket).run();
    run(r#"boks --cap ssh-agent sh -c 'ssh-keygen -qt ed25519 -N "" -C held -f ~/key && ssh-add -q ~/key'"#).ok();
    run("boks --cap net ssh-add -l").fails(2, &["Could not open"]);
    assert!(run("boks --cap ssh-agent ssh-add -l").ok().contains("held"));
}
