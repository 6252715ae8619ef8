//! Tools by their names alone.

use super::{account, sh};
use crate::support::Run;
use crate::support::session::Session;
use crate::tools::ssh::{start_agent, start_server};

#[test]
fn rg_searches_and_obeys_the_ignore_file_above() {
    let fixture = account();
    fixture.mkdir(".git");
    fixture.write(".gitignore", "*.log\n");
    fixture.write("src/a.rs", "// TODO\n");
    fixture.write("src/b.log", "TODO\n");
    assert_eq!(sh(&fixture, "cd src; boks rg -l TODO .").ok(), "./a.rs\n");
    assert_eq!(
        sh(&fixture, "cd src; boks rg -lu TODO . | wc -l").ok(),
        "2\n"
    );
}

#[test]
fn bash_runs_a_script_with_coreutils_and_composed_tools() {
    let fixture = account();
    fixture.write("é.json", r#"{"a": "TODO"}"#);
    fixture.write(
        "script.sh",
        "ls | grep json | sed 's/^./e/' | awk '{ print $1 }'",
    );
    assert_eq!(
        sh(&fixture, "LANG=en_US.UTF-8 boks bash script.sh").ok(),
        "e.json\n"
    );
    let script = "boks -e rg,jq bash -c 'rg -I TODO | jq -r .a'";
    assert_eq!(sh(&fixture, script).ok(), "TODO\n");
    sh(&fixture, "boks bash -c rg").fails(127, &["not found"]);
}

#[test]
fn git_clones_commits_signs_rebases_and_pushes_over_ssh() {
    let fixture = account();
    let _agent = start_agent(&fixture);
    let port = start_server(&fixture);
    let host_key = fixture.read("../server/ed25519.pub");
    fixture.write(
        "../.ssh/known_hosts",
        format!("[127.0.0.1]:{port} {host_key}"),
    );
    fixture.write(
        "../.ssh/allowed_signers",
        format!("me@example.org {}", fixture.read("../.ssh/id.pub")),
    );
    fixture.write(
        "../.gitconfig",
        "[user]\nname = Me\nemail = me@example.org\nsigningKey = ~/.ssh/id.pub\n[gpg]\nformat = ssh\n\
         [gpg \"ssh\"]\nallowedSignersFile = ~/.ssh/allowed_signers\n",
    );
    let script = format!(
        "export SSH_AUTH_SOCK=~/agent; boks git clone -q ssh://127.0.0.1:{port}$HOME/server/repo .
         echo a >a; boks git add a; boks git commit -qS -m first; boks git log --format=%G?
         boks git push -q origin HEAD:main; git -C ~/server/repo log --format=%s main"
    );
    assert_eq!(sh(&fixture, &script).ok(), "G\nfirst\n");

    let at_terminal = |args: &[&str]| {
        let mut command = fixture.boks(args);
        Session::on_terminal(&fixture, command.env("TERM", "xterm"))
    };
    for (args, shown) in [
        (&["git", "commit", "--amend"][..], "COMMIT_EDITMSG"),
        (&["git", "rebase", "-i", "--root"], "git-rebase-todo"),
    ] {
        let mut editor = at_terminal(args);
        editor.expect(shown);
        editor.expect("Exit");
        editor.send("\x18");
        assert!(editor.finish().0.success(), "{args:?}");
    }
    let mut pager = at_terminal(&["--env", "LESS=R", "git", "log"]);
    pager.expect("(END)");
    pager.send("q");
    assert!(pager.finish().0.success());
}

#[test]
fn pip_installs_only_where_it_lasts_and_python_finds_it_there() {
    let fixture = account();
    for pip in ["pip", "python -m pip"] {
        let refused = sh(&fixture, &format!("boks {pip} install six"));
        refused.fails(125, &["would vanish", "-m venv .venv"]);
    }
    let nested = "import os; exit(os.system('pip install --break-system-packages iniconfig') > 0)";
    let nested = fixture.boks(["--cap", "net", "python", "-c", nested]).run();
    nested.fails(1, &["Read-only file system"]);

    fixture.mkdir(".git");
    let script =
        "boks --cap rw python -m venv .venv; mkdir src; cd src; boks pip install -q iniconfig
                  boks python -c 'import iniconfig; print(iniconfig.__file__)'; boks pip cache dir";
    let printed = sh(&fixture, script).ok();
    assert!(
        printed.contains("/project/.venv/lib/") && printed.ends_with("/.cache/pip\n"),
        "{printed}"
    );
    sh(
        &fixture,
        "boks --explain pip | grep '/boks/home/.cache/pip'",
    )
    .ok();

    let without_pip = "boks --cap rw python -m venv --clear --without-pip .venv
                       boks pip install -q iniconfig; boks python -c 'import iniconfig'";
    sh(&fixture, without_pip).ok();

    // One that another Python made is left alone.
    sh(
        &fixture,
        "sed -i 's/^version = 3.[0-9]*/version = 3.2/' .venv/pyvenv.cfg",
    )
    .ok();
    sh(&fixture, "boks python -c 'import iniconfig'").fails(1, &["No module"]);
}

#[test]
fn npm_installs_into_the_project_and_keeps_its_cache() {
    let fixture = account();
    fixture.write("package.json", "{}");
    let script = "boks npm install --silent --no-audit is-number@7; rm -r node_modules
                  boks --cap no-net npm ci --offline --silent; boks node -p 'require(\"is-number\")(1)'";
    assert_eq!(sh(&fixture, script).ok(), "true\n");
}
