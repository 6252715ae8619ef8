//! Agent worktrees with real git. A script stands in for the agent: it runs its first argument.

mod mending;

use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::registry::{Response, Server, index, real};
use crate::support::{Outcome, Run, Workspaces};

const COMMIT: &str = "echo work >>file && git add file && git commit -qm work";
const ISOLATIONS: [&str; 2] = ["sandbox", "host"];

/// Its project is a clone of `~/origin`, which is one commit ahead.
fn account(worktrees: &str) -> Workspaces {
    let account = Workspaces(real::account());
    configure(&account, worktrees);
    let image = real::reference("tools:latest");
    account.write(
        "../.config/boks/templates/default/Dockerfile",
        format!("FROM {image}\nENV TEMPLATE=default\n"),
    );
    account.write(
        "../.gitconfig",
        "[user]\nname = Test\nemail = test@example.org\n",
    );
    let script = "git init -qb main ../origin; cd ../origin; echo .env >.gitignore; git add -A; git commit -qm first
        git clone -q . ../project; git commit -q --allow-empty -m second; echo KEY=value >../project/.env";
    sh(&account, script);
    account
}

fn configure(account: &Workspaces, worktrees: &str) {
    let harnesses = "[harnesses.script]\ncommand = ['sh', '-ec', 'eval \"$0\"']\nlogin_files = ['~/.script/login']\n\
                     [harnesses.other]\ncommand = ['sh', '-c', 'echo other; ls -A ~/.script']";
    let harness = if worktrees.contains("harness") {
        ""
    } else {
        "harness = 'script'"
    };
    account.config(format!("{harnesses}\n[worktrees]\n{harness}\n{worktrees}"));
}

#[track_caller]
fn sh(account: &Workspaces, script: &str) -> String {
    account.sh(&format!("set -e; {script}")).run().ok()
}

fn agent(account: &Workspaces, words: &str, script: &str) -> Outcome {
    account.w(words).args(["--", script]).run()
}

fn path_of(account: &Workspaces, name: &str) -> PathBuf {
    let all: Vec<Value> = serde_json::from_str(&account.w("ls --json").run().ok()).unwrap();
    all.iter().find(|one| one["agent"]["name"] == name).unwrap()["worktree"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn the_whole_life_cycle() {
    for isolation in ISOLATIONS {
        let account = account(&format!(
            "isolation = '{isolation}'\nsetup_hook = 'echo hooked >.git-hook-ran; rm .git-hook-ran; echo installed'"
        ));
        let created = agent(
            &account,
            "create fix/login",
            &format!("cat .env; git log -1 --format=%s; {COMMIT}; exit 7"),
        );
        assert_eq!(
            created.fails(7, &["installed"]).stdout,
            "KEY=value\nsecond\n"
        );
        assert_eq!(
            sh(
                &account,
                "git log --format=%s fix/login; git status --short"
            ),
            "work\nsecond\nfirst\n"
        );
        agent(&account, "create fix/login", "").fails(125, &["exists", "enter"]);

        agent(
            &account,
            "enter fix/login",
            "git commit -q --amend -m amended",
        )
        .ok();
        let path = path_of(&account, "fix/login");
        let listing = account.w("ls").run().ok();
        assert!(
            listing.contains(&format!("fix/login ({isolation}, script)"))
                && !listing.contains("running"),
            "{listing}"
        );
        account
            .w("teardown fix/login --repo project")
            .current_dir(&account.home)
            .run()
            .ok();
        assert!(!path.exists());
        assert_eq!(account.w("ls").run().ok(), "");
        assert_eq!(
            sh(
                &account,
                "git log -2 --format=%s fix/login; git for-each-ref refs/boks; git fsck --no-dangling"
            ),
            "amended\nsecond\n"
        );

        assert_eq!(
            agent(&account, "create fix/login", "git log -1 --format=%s")
                .fails(0, &["as it is"])
                .stdout,
            "amended\n"
        );
    }
}

#[test]
fn teardown_refuses_to_lose_work() {
    for isolation in ISOLATIONS {
        let account = account(&format!("isolation = '{isolation}'"));
        let detached = format!("git checkout -q --detach; {COMMIT}");
        let cases = [
            ("echo >new", "new"),
            ("echo >>.gitignore", ".gitignore"),
            ("echo MORE=1 >>.env", "changes to .env"),
            (&detached, "work"),
        ];
        for (index, (script, loss)) in cases.into_iter().enumerate() {
            agent(&account, &format!("create case{index}"), script).ok();
            let path = path_of(&account, &format!("case{index}"));
            account
                .w(&format!("teardown case{index}"))
                .run()
                .fails(125, &[loss, "--force"]);
            assert!(path.exists());
            account
                .w(&format!("teardown case{index} --force"))
                .run()
                .ok();
            assert!(!path.exists());
        }
    }
}

#[test]
fn recorded_settings_beat_later_config_and_statuses_say_what_is_wrong() {
    let account = account("");
    account.write("../.script/login", "");
    agent(&account, "create one", "").ok();
    account.w("template init second").run().ok();
    let dockerfile = account
        .w("template path second")
        .run()
        .ok()
        .trim()
        .to_owned()
        + "/Dockerfile";
    account.write(
        &dockerfile,
        account.read(&dockerfile) + "ENV TEMPLATE=second\n",
    );
    assert_eq!(account.w("template ls").run().ok(), "default\nsecond\n");
    configure(
        &account,
        "isolation = 'host'\nharness = 'other'\ntemplate = 'second'\nfirewall = false",
    );

    let probe = "echo $HOME $TEMPLATE $https_proxy";
    assert_eq!(
        agent(&account, "enter one", probe).ok(),
        "/boks/home default\n"
    );
    assert_eq!(
        agent(&account, "enter one --template second", probe).ok(),
        "/boks/home second\n"
    );
    assert_eq!(
        account.w("enter one --harness other").run().stdout,
        "other\n"
    );
    account
        .w("enter one --isolation host")
        .run()
        .fails(5, &["sandbox isolation"]);
    for words in ["enter absent", "teardown absent"] {
        account
            .w(words)
            .run()
            .fails(3, &["no worktree called absent"]);
    }
    account
        .w("enter one --template absent")
        .run()
        .fails(125, &["no template called absent"]);
    account
        .w("create two --harness absent")
        .run()
        .fails(125, &["no harness called absent"]);
    assert!(
        agent(
            &account,
            "create two --isolation sandbox --harness script",
            probe
        )
        .ok()
        .contains("second http://")
    );
}

#[test]
fn the_agent_is_caged() {
    let account = account("root = '~/trees'");
    let [allowed, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [allowed_at, other_at] = [&allowed, &other].map(|listener| listener.local_addr().unwrap());
    let template = account.write(
        "../.config/boks/templates/default/workspace.yaml",
        format!("workspace:\n  network: {{ allow_hosts: ['{allowed_at}'] }}"),
    );
    account.write("../.script/login", "first");
    account.write("../.script/history", "canary");
    agent(&account, "create sibling", "").ok();
    agent(&account, "create one", "").ok();

    let main = account.work.display();
    for attempt in [
        "touch .git/hooks/pre-commit",
        "git config core.fsmonitor evil",
        "echo /tmp >.git/commondir",
        "mv .git/hooks .git/old",
        "mv .git old",
        &format!("touch {main}/new"),
        &format!("touch {main}/.git/objects/new"),
        &format!("cat {main}/.git/config"),
        &format!("touch {}", template.display()),
        "touch ../sibling/new",
        "cat ~/.script/history",
    ] {
        let outcome = agent(
            &account,
            "enter one",
            &format!("if {attempt}; then echo allowed; else echo refused; fi"),
        );
        assert_eq!(outcome.ok(), "refused\n", "{attempt}");
    }
    let fetch = |address| format!("curl -s -m 1 http://{address} || true");
    agent(&account, "enter one", &fetch(other_at)).ok();
    agent(&account, "enter one", &fetch(allowed_at)).ok();
    other.set_nonblocking(true).unwrap();
    assert!(allowed.accept().is_ok() && other.accept().is_err());

    // The next copy must not follow a link that the agent left.
    let trap = format!(
        "cat ~/.script/login; ln -sf {}/.script/history ~/.script/login",
        account.home.display()
    );
    assert_eq!(agent(&account, "enter one", &trap).ok(), "first");
    account.write("../.script/login", "second");
    assert_eq!(
        agent(&account, "enter one", "cat ~/.script/login").ok(),
        "second"
    );
    assert_eq!(account.read("../.script/history"), "canary");
}

#[test]
fn the_agent_cannot_take_commits_off_a_branch_or_move_one_that_is_checked_out() {
    let account = account("");
    sh(
        &account,
        "git checkout -qb mine; git commit -q --allow-empty -m precious",
    );
    agent(&account, "create mine", "").fails(125, &["checked out"]);
    sh(&account, "git checkout -q main");
    agent(
        &account,
        "create mine",
        &format!("git reset -q --hard HEAD~; {COMMIT}"),
    )
    .fails(0, &["mine.agent-"]);
    assert_eq!(
        sh(
            &account,
            "git log -1 --format=%s mine; git log -1 --format=%s --branches='mine.agent-*'"
        ),
        "precious\nwork\n"
    );

    agent(&account, "create theirs", "").ok();
    sh(&account, "git checkout -q theirs");
    agent(&account, "enter theirs", COMMIT).fails(0, &["theirs.agent-"]);
    assert_eq!(sh(&account, "git status --short"), "");
}

#[test]
fn nothing_of_the_repositorys_runs_on_the_host() {
    let account = account("");
    let ran = account.home.join("ran");
    let evil = account.script(
        "../evil",
        format!("#!/bin/sh\necho \"$0 $*\" >>{}\nexit 1\n", ran.display()),
    );
    let evil = evil.display();
    let script = format!(
        "cd ../origin; echo '* filter=evil' >.gitattributes; echo 'workspace: {{ image: absent, mounts: [\"~:rw\"] }}' >.boksrc
        echo '{{ \"scripts\": {{}} }}' >package-lock.json; git add -A; git commit -qm third; cd ../project
        for hook in post-checkout reference-transaction post-index-change pre-auto-gc post-merge; do ln -s {evil} .git/hooks/$hook; done
        for key in core.fsmonitor core.sshCommand core.alternateRefsCommand core.pager credential.helper \
            remote.origin.uploadpack filter.evil.smudge filter.evil.clean; do git config $key {evil}; done"
    );
    sh(&account, &script);
    account.script("../../bin/npm", format!("#!/bin/sh\nexec {evil}"));
    assert_eq!(
        agent(
            &account,
            "create one",
            &format!("git log -1 --format=%s; {COMMIT}")
        )
        .ok(),
        "third\n"
    );
    agent(&account, "enter one", COMMIT).ok();
    account.w("teardown one").run().ok();
    assert!(!ran.exists(), "{}", account.read(&ran));
    account.sh("git fetch").run();
    assert!(ran.exists());
}

#[test]
fn odd_names_no_origin_and_no_network_get_the_right_result_or_a_clear_error() {
    let account = account("");
    for name in ["a b", "a..b", "x.lock", "HEAD", "@{-1}", "../up", ""] {
        account
            .w("create")
            .arg(name)
            .run()
            .fails(125, &["name of a branch"]);
    }
    for name in ["a/b", "a-b", "é'$(x)\";"] {
        account.w("create").args([name, "--", COMMIT]).run().ok();
        assert_eq!(
            account
                .command("git")
                .args(["log", "-1", "--format=%s", name])
                .run()
                .ok(),
            "work\n"
        );
    }
    agent(&account, "create a", "").fails(125, &["refs/heads/a/b"]);
    agent(&account, "create other --base absent", "").fails(125, &["absent", "--base"]);

    sh(&account, "mv ../origin ../away");
    assert_eq!(
        agent(&account, "create offline", "git log -1 --format=%s")
            .fails(0, &["cannot fetch"])
            .stdout,
        "second\n"
    );
    sh(
        &account,
        "git remote remove origin; rm .env; ln -s ../.gitconfig .env",
    );
    agent(&account, "create local", "").fails(125, &[".env", "outside the project"]);
    sh(&account, "rm .env");
    assert_eq!(
        agent(&account, "create local", "git log -1 --format=%s").ok(),
        "first\n"
    );
    account
        .w("create x")
        .current_dir(&account.home)
        .run()
        .fails(125, &["no git repository"]);
}

#[test]
fn env_options_reach_the_agent() {
    for isolation in ISOLATIONS {
        let account = account(&format!("isolation = '{isolation}'"));
        let mut create = account.w("create one -- 'echo $MODEL'");
        create.env("BOKS_ARGS", "--env MODEL=small");
        assert_eq!(create.run().ok(), "small\n");
    }
}

#[test]
fn teardown_sees_commits_on_the_clones_base_and_files_without_a_git_directory() {
    let account = account("");
    sh(&account, "git remote remove origin");
    agent(
        &account,
        "create one",
        &format!("git checkout -q main; {COMMIT}; git checkout -q one"),
    )
    .ok();
    account
        .w("teardown one")
        .run()
        .fails(125, &["not on the branch: work"]);

    agent(&account, "create two", "echo >precious").ok();
    let path = path_of(&account, "two");
    std::fs::remove_dir_all(path.join(".git")).unwrap();
    account
        .w("teardown two")
        .run()
        .fails(125, &[".git is gone"]);
    assert!(path.join("precious").exists());
    account.w("teardown two --force").run().ok();
}

#[test]
fn a_tracked_secrets_file_is_no_reason_to_refuse() {
    for isolation in ISOLATIONS {
        let account = account(&format!("isolation = '{isolation}'"));
        sh(
            &account,
            "cd ../origin; echo KEY=sample >.env; git add -f .env; git commit -qm sample",
        );
        assert_eq!(
            agent(&account, "create one", "cat .env").ok(),
            "KEY=sample\n"
        );
        account.w("teardown one").run().ok();
    }
}

#[test]
fn a_second_worktrees_install_downloads_nothing() {
    let account = account("");
    account.write(
        "../package/package.json",
        r#"{"name": "demo", "version": "1.0.0"}"#,
    );
    let digest = sh(
        &account,
        "tar -czf ../demo.tgz -C .. package; openssl dgst -sha512 -binary ../demo.tgz | base64 -w0",
    );
    let tarball = std::fs::read(account.home.join("demo.tgz")).unwrap();
    let server = Server::start(move |_| Response::new(200).body(tarball.clone()));
    let host = server.host();
    let project = serde_json::json!({ "dependencies": { "demo": "1.0.0" } });
    let demo = serde_json::json!({
        "version": "1.0.0",
        "resolved": format!("http://{host}/demo.tgz"),
        "integrity": format!("sha512-{digest}"),
    });
    let lock = serde_json::json!({ "lockfileVersion": 3, "packages": { "": project, "node_modules/demo": demo } });
    account.write("../origin/package.json", project.to_string());
    account.write("../origin/package-lock.json", lock.to_string());
    sh(
        &account,
        "cd ../origin; git add -A; git commit -qm dependencies",
    );

    index::serve("languages", "agents:latest", &[]);
    let [languages, tools] = ["agents:latest", "tools:latest"].map(real::reference);
    account.write(
        "../.config/boks/templates/default/Dockerfile",
        format!("FROM {languages}\nCOPY --from={tools} /usr/bin/git /usr/bin/\n"),
    );
    account.write(
        "../.config/boks/templates/default/workspace.yaml",
        format!("network: {{ allow_hosts: ['{host}'] }}\nenv: {{ npm_config_registry: 'http://{host}' }}"),
    );
    for (name, is_first) in [("one", true), ("two", false)] {
        agent(
            &account,
            &format!("create {name}"),
            "test -f node_modules/demo/package.json",
        )
        .ok();
        let paths: Vec<_> = server
            .take_requests()
            .into_iter()
            .map(|request| request.path)
            .collect();
        match is_first {
            true => assert!(paths.contains(&"/demo.tgz".into()), "{paths:?}"),
            false => assert_eq!(paths, [""; 0]),
        }
    }
}
