//! Mounts and masks.

use std::fs;
use std::os::unix::net::UnixListener;

use super::*;

on_each_backend!(
    the_work_directory_is_all_that_shows_and_is_read_only,
    rw_writes_as_the_caller_and_leaves_git_alone,
    secrets_are_masked_and_leave_no_trace,
    a_symlinked_secret_gives_nothing_away,
    from_home_the_dot_entries_are_denied,
    private_folders_are_writable_and_start_empty,
    dotfiles_and_named_paths_reach_the_host,
    any_folder_name_works_and_so_does_a_linked_path,
    sockets_in_the_work_directory_are_closed_but_the_agent_is_a_grant,
    the_hosts_own_tools_run,
);

fn the_work_directory_is_all_that_shows_and_is_read_only(on: &On) {
    on.write("file", "content\n");
    on.write("../outside", "canary");
    let work = on.work.display();
    assert_eq!(
        on.ok(&format!(
            "probe cwd then cat {work}/file then cat /boks/workdir/file then cat /data/file"
        )),
        format!("{work}\ncontent\ncontent\nimage")
    );
    on.refused("probe write file x", READ_ONLY);
    on.refused(
        "--cap rw probe write /boks/workdir/file x then write /new x",
        READ_ONLY,
    );
    assert_eq!(on.read("file"), "x");
    on.refused("probe cat ../outside", ABSENT);
    on.refused("probe ls ..", DENIED);
    assert_eq!(on.ok("--mount ../outside probe cat ../outside"), "canary");
}

fn rw_writes_as_the_caller_and_leaves_git_alone(on: &On) {
    on.write(".git/config", "");
    on.write("pkg/.env", "canary");
    let steps = "probe mkdir new then write new/file x then write pkg/file x";
    on.refused(
        &format!("--cap rw {steps} then write .git/config x"),
        READ_ONLY,
    );
    let made = fs::metadata(on.work.join("new/file")).unwrap();
    let own = fs::metadata(&on.work).unwrap();
    assert_eq!((made.uid(), made.gid()), (own.uid(), own.gid()));
    on.refused(
        "--cap rw probe write /boks/workdir/.git/config x",
        READ_ONLY,
    );
    for folder in [".git", "pkg"] {
        on.refused(&format!("--cap rw probe rename {folder} moved"), "busy");
    }
    on.ok("--cap rw,git probe write .git/config x");
    assert_eq!(on.read(".git/config"), "x");
}

fn secrets_are_masked_and_leave_no_trace(on: &On) {
    on.write(".env", "canary");
    on.write("a/b/.env.local", "canary");
    on.write(".env.example", "sample");
    let before = on.sh("find . -ls").run().ok();
    let steps =
        "cat .env then cat a/b/.env.local then cat /boks/workdir/.env then cat .env.example";
    let outcome = on
        .line(&format!("--cap rw probe {steps} then remove .env"))
        .run();
    assert_eq!(outcome.fails(1, &["busy"]).stdout, "sample");
    assert_eq!(on.sh("find . -ls").run().ok(), before);
    assert_eq!(on.ok("--mount .env probe cat .env"), "canary");
}

fn a_symlinked_secret_gives_nothing_away(on: &On) {
    on.write("settings", "canary");
    on.symlink("settings", ".env");
    on.symlink("not-there", ".env.local");
    on.refused("probe cat settings", DENIED);
    assert_eq!(on.line("probe cat .env").run().stdout, "");
    let outcome = on.line("--cap rw probe remove .env").run();
    match on.is_engine() {
        true => outcome.fails(125, &["cannot keep the symlink", "--cap ro"]),
        false => outcome.fails(1, &["busy"]),
    };
    assert!(!on.work.join("not-there").exists());
}

fn from_home_the_dot_entries_are_denied(on: &On) {
    on.write("../.ssh/id", "canary");
    on.write("../.netrc", "canary");
    on.write("../notes", "notes");
    for secret in [".ssh/id", ".netrc", "/boks/workdir/.ssh/id"] {
        let mut command = on.line(&format!("probe cat notes then cat {secret}"));
        let outcome = command.current_dir(&on.home).run();
        assert_eq!(outcome.fails(1, &[DENIED]).stdout, "notes");
    }
}

fn private_folders_are_writable_and_start_empty(on: &On) {
    let folders = ["/tmp", "/var/tmp", "/run", "/dev/shm", "/boks/home"];
    let writes = folders.map(|folder| format!("write {folder}/file x"));
    on.ok(&format!("probe {} then remove /tmp/file then remove /var/tmp/file then remove /run/file then remove /dev/shm/file then remove /boks/home/file", writes.join(" then ")));
    assert_eq!(
        on.ok("probe ls /tmp then ls /boks/home then write /dev/null x"),
        ""
    );
    let script = "cp /bin/true ~/t && ~/t && cp /bin/true ${TMPDIR-/tmp}/t && ${TMPDIR-/tmp}/t && whoami && hostname";
    let name = on.sh("whoami").run().ok();
    assert_eq!(on.ok(&format!("debian -c '{script}'")), name + "boks\n");
}

fn dotfiles_and_named_paths_reach_the_host(on: &On) {
    on.write("../.toolrc", "settings");
    on.configure(&format!(
        "t = {{ image = '{}', command = 'probe', dotfiles = ['~/.local/state/t', {{ path = '~/.toolrc', kind = 'file', readonly = true }}] }}",
        on.image()
    ));
    let steps = "write /boks/home/.local/state/t/saved x then mkdir /boks/home/.local/other then cat /boks/home/.toolrc";
    let outcome = on
        .line(&format!("t {steps} then write /boks/home/.toolrc x"))
        .run();
    assert_eq!(outcome.fails(1, &[READ_ONLY]).stdout, "settings");
    assert_eq!(on.read("../.local/state/t/saved"), "x");

    let (input, output) = (on.write("../other/in", "in"), on.home.join("other/out"));
    let steps = format!(
        "cat {} then write {} out",
        input.display(),
        output.display()
    );
    assert_eq!(on.ok(&format!("--cap paths,rw probe {steps}")), "in");
    assert_eq!(on.read(output), "out");
    assert_eq!(fs::read_dir(on.home.join("other")).unwrap().count(), 2);
}

fn any_folder_name_works_and_so_does_a_linked_path(on: &On) {
    let folder = on.mkdir("a b,source=/etc,\"c\":d\né");
    on.write(folder.join("file"), "content");
    on.write(folder.join(".env"), "canary");
    let link = on.symlink(&folder, on.home.join("link"));
    let mut command = on.line(&format!(
        "probe cat file then cat {0}/file then cat {0}/.env",
        link.display()
    ));
    assert_eq!(
        command.current_dir(&folder).env("PWD", link).run().ok(),
        "contentcontent"
    );

    let under_tmp = tempfile::tempdir_in("/tmp").unwrap();
    on.write(under_tmp.path().join("file"), "content");
    on.own(under_tmp.path());
    let outcome = on
        .line("probe cat file then ls ..")
        .current_dir(&under_tmp)
        .run();
    assert_eq!(outcome.fails(1, &[DENIED]).stdout, "content");
    let mut in_usr = on.line("debian -c 'pwd && ls -d /usr/bin bin'");
    assert_eq!(
        in_usr.current_dir("/usr").run().ok(),
        "/boks/workdir\n/usr/bin\nbin\n"
    );
}

fn sockets_in_the_work_directory_are_closed_but_the_agent_is_a_grant(on: &On) {
    let _listeners =
        ["socket", "../agent"].map(|name| UnixListener::bind(on.work.join(name)).unwrap());
    on.own(&on.home.join("agent"));
    on.own(&on.work);
    on.refused("probe unix socket", DENIED);
    let agent = |options| {
        let mut command = on.line(&format!("{options} probe unix /boks/ssh-agent.sock"));
        command.env("SSH_AUTH_SOCK", on.home.join("agent")).run()
    };
    agent("").fails(1, &[ABSENT]);
    agent("--cap ssh-agent").ok();
}

fn the_hosts_own_tools_run(on: &On) {
    on.write("file", "TODO\n");
    on.write(".env", "TODO canary\n");
    assert_eq!(on.ok("grep@host -r TODO ."), "./file:TODO\n");
    on.line("cat@host /etc/machine-id")
        .run()
        .fails(1, &[ABSENT]);
}
