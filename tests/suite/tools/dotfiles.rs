//! `dotfiles`, and the protected ones.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use super::terminal::converse;
use super::{probe, set_tool, with_tool};
use crate::support::{Fixture, Run};

#[test]
fn a_missing_one_is_created_as_its_kind_and_saves_persist() {
    let fixture = with_tool(
        "dotfiles = ['~/.config/app', { path = '~/.state/history', kind = 'file' }, { path = '~/.absent', readonly = true }]",
    );
    let explained = fixture.boks(["--explain", "tool"]).run().ok();
    assert!(explained.contains("/boks/home/.config/app"), "{explained}");
    assert!(!fixture.home.join(".config/app").exists());

    let steps = "write ~/.config/app/new saved then rename ~/.config/app/new ~/.config/app/hosts \
                 then write ~/.state/history line then write ~/.other lost then ls ~/";
    assert_eq!(probe(&fixture, steps).ok(), ".config\n.other\n.state\n");
    assert_eq!(fixture.read("../.config/app/hosts"), "saved");
    assert_eq!(fixture.read("../.state/history"), "line");
    let mode = |path| {
        Some(
            fixture
                .home
                .join(path)
                .metadata()
                .ok()?
                .permissions()
                .mode()
                & 0o777,
        )
    };
    assert_eq!(
        [".config/app", ".state/history", ".absent", ".other"].map(mode),
        [Some(0o700), Some(0o600), None, None]
    );
}

#[test]
fn a_read_only_one_cannot_be_changed_even_inside_a_writable_one() {
    let fixture = with_tool(
        "dotfiles = [{ path = '~/.vimrc', kind = 'file', readonly = true }, { path = '~/.vim/pack', readonly = true }, '~/.vim']",
    );
    fixture.write("../.vimrc", "set number");
    fixture.mkdir("../.vim/pack");
    assert_eq!(
        probe(&fixture, "cat ~/.vimrc then write ~/.vim/undo x").ok(),
        "set number"
    );
    for file in ["~/.vimrc", "~/.vim/pack/new"] {
        probe(&fixture, &format!("write {file} x")).fails(1, &["Read-only file system"]);
    }
}

#[test]
fn replacing_a_single_file_fails_loudly_and_loses_nothing() {
    let fixture = with_tool("dotfiles = ['~/.apprc']");
    fixture.write("../.apprc", "old");
    let steps = "tool write /boks/home/.apprc.lock text then rename /boks/home/.apprc.lock /boks/home/.apprc";
    converse(fixture.boks(steps.split(' ')), &[]).fails(
        1,
        &[
            "Device or resource busy",
            "~/.apprc can be written but not replaced",
        ],
    );
    assert_eq!(fixture.read("../.apprc"), "old");
    assert!(!fixture.home.join(".apprc.lock").exists());
    probe(&fixture, "write ~/.apprc new").ok();
    assert_eq!(fixture.read("../.apprc"), "new");
}

#[test]
fn symlinked_ones_work() {
    let fixture = with_tool(
        "dotfiles = ['~/.vim', '~/.ssh', { path = '~/.apprc', kind = 'file' }, '~/.history']",
    );
    fixture.write("../stow/vim/vimrc", "vim ");
    fixture.write("../stow/ssh/key", "key");
    for (target, link) in [
        ("stow/vim", ".vim"),
        ("stow/ssh", ".ssh"),
        ("stow/apprc", ".apprc"),
        ("/dev/null", ".history"),
    ] {
        fixture.symlink(target, fixture.home.join(link));
    }
    let steps = "cat ~/.vim/vimrc then cat ~/.ssh/key then write ~/.apprc saved then write ~/.history x then cat ~/.history";
    assert_eq!(probe(&fixture, steps).ok(), "vim key");
    assert_eq!(fixture.read("../stow/apprc"), "saved");
    assert!(fixture.home.join(".apprc").is_symlink());
}

#[test]
fn a_symlink_opens_no_more_than_was_named() {
    let fixture = with_tool("dotfiles = ['~/.app']");
    fixture.write("../.aws/credentials", "canary");
    let link = fixture.symlink(".aws", "../.app");
    probe(&fixture, "cat ~/.app/credentials").fails(125, &["~/.app", ".aws, which is protected"]);
    set_tool(&fixture, "dotfiles = ['~/.app', '~/.aws']");
    assert_eq!(probe(&fixture, "cat ~/.app/credentials").ok(), "canary");

    std::fs::remove_file(&link).unwrap();
    fixture.symlink(".", &link);
    probe(&fixture, "ls ~/.app").fails(125, &["which is no dotfile"]);

    fixture.write("../letters/one", "dear");
    fixture.symlink("../letters", "../.outer/inner");
    set_tool(&fixture, "dotfiles = ['~/.outer', '~/.outer/inner']");
    probe(&fixture, "cat ~/.outer/inner/one").fails(125, &["the tool could have made"]);
    set_tool(
        &fixture,
        "dotfiles = [{ path = '~/.outer', readonly = true }, '~/.outer/inner']",
    );
    assert_eq!(probe(&fixture, "cat ~/.outer/inner/one").ok(), "dear");
}

#[test]
fn naming_a_protected_one_opens_it_under_home_only() {
    let fixture = with_tool(
        "dotfiles = ['~/.secrets']\n[global]\nprotected_dotfiles = ['~/.secrets', '!~/.kube']",
    );
    fixture.write("../.secrets/key", "key");
    fixture.write("../.kube/config", "kube");
    let from_home = |steps: &str| {
        fixture
            .boks(steps.split(' '))
            .current_dir(&fixture.home)
            .run()
    };
    assert_eq!(from_home("tool cat /boks/home/.secrets/key").ok(), "key");
    from_home("tool cat .secrets/key").fails(1, &["Permission denied"]);

    // A folder that holds protected ones does not open them.
    set_tool(&fixture, "dotfiles = ['~/.config']");
    fixture.write("../.config/gh/hosts.yml", "token");
    fixture.write("../.config/app", "plain");
    assert_eq!(probe(&fixture, "cat ~/.config/app").ok(), "plain");
    probe(&fixture, "cat ~/.config/gh/hosts.yml").fails(1, &["Permission denied"]);
    for keys in [
        "dotfiles = ['~/.config', '~/.config/gh']",
        "dotfiles = ['~/.config']\n[global]\nprotected_dotfiles = ['!~/.config/gh']",
    ] {
        set_tool(&fixture, keys);
        assert_eq!(probe(&fixture, "cat ~/.config/gh/hosts.yml").ok(), "token");
    }
}

#[test]
fn naming_bokss_own_files_does_not_make_them_writable() {
    let fixture = with_tool(
        "dotfiles = ['~/.config/boks', '~/.local/share/boks/approvals', '~/.local/share/app']",
    );
    probe(
        &fixture,
        "write ~/.local/share/app/new x then cat ~/.config/boks/boks.toml",
    )
    .ok();
    for file in [".config/boks/boks.toml", ".local/share/boks/approvals/new"] {
        probe(&fixture, &format!("write ~/{file} x")).fails(1, &["Read-only file system"]);
    }
}

#[test]
fn a_socket_in_one_is_out_of_reach() {
    let fixture = with_tool("dotfiles = ['~/.app']");
    let socket = fixture.mkdir(fixture.home.join(".app")).join("agent");
    let _listener = UnixListener::bind(&socket).unwrap();
    fixture.own(&socket);
    fixture.command("probe").arg("unix").arg(&socket).run().ok();
    probe(&fixture, "unix ~/.app/agent").fails(1, &["Permission denied"]);
}

#[test]
fn ssh_gets_its_config_and_public_keys_but_no_private_one() {
    let names = ["config", "known_hosts", "*.pub"];
    let entries = names.map(|name| format!("{{ path = '~/.ssh/{name}', readonly = true }}"));
    let fixture = with_tool(&format!("dotfiles = [{}]", entries.join(",")));
    let home = fixture.home.display();
    fixture.write(
        "../.ssh/config",
        format!("include conf.d/* ~/.ssh/id missing\r\n# note\nHost a\n  IdentityAgent /x\n  controlpath=/y\n  IdentityFile {home}/.ssh/id\n"),
    );
    fixture.write(
        "../.ssh/conf.d/work",
        "Host b\nInclude ../.ssh/conf.d/work\n",
    );
    fixture.write("../.ssh/id", "-----BEGIN OPENSSH PRIVATE KEY-----\n");
    fixture.write("../.ssh/id.pub", "public");
    fixture.write("../.ssh/known_hosts", "hosts");
    assert_eq!(
        probe(&fixture, "ls ~/.ssh").ok(),
        "config\nid.pub\nknown_hosts\n"
    );
    assert_eq!(
        probe(&fixture, "cat ~/.ssh/config").ok(),
        "UpdateHostKeys no\nInclude /boks/ssh/include-0 /boks/ssh/include-1\n\nHost a\n\n\nIdentityFile /boks/home/.ssh/id\n"
    );
    assert_eq!(
        probe(
            &fixture,
            "cat /boks/ssh/include-0 then cat /boks/ssh/include-1"
        )
        .ok(),
        "Host b\nInclude /boks/ssh/include-0\n"
    );

    set_tool(&fixture, "dotfiles = ['~/.ssh/*.pub']");
    probe(&fixture, "ls ~/.ssh").fails(125, &["~/.ssh/*.pub", "readonly = true"]);
}

#[test]
fn without_a_home_directory_a_save_fails() {
    let fixture = Fixture::new();
    let config =
        fixture.config("[tools.tool]\nimage = 'host'\ncommand = 'probe'\ndotfiles = ['~/.app']");
    let mut boks = fixture.boks(["tool", "write", "/boks/home/.app/login", "x"]);
    boks.env("BOKS_CONFIG", config).run().ok();
    boks.env("HOME", "/nonexistent")
        .env("TMPDIR", fixture.root());
    boks.run().fails(1, &["Read-only file system"]);
}
