//! The user's git config means in the sandbox what it means on the host.

use super::{account, same_as_native, sh};
use crate::support::session::Session;

#[test]
fn every_form_of_value_survives_the_copy() {
    let fixture = account();
    let config = r##"[x]
  bare
  empty =
  Spaced =  two   words  ; note
  quoted = " a#b " c"d;e" # note
  escapes = "a\tb\n\"c\" \\"
  continued = one \
     two "three \
four"
[X.Dotted] same-line = 1
[x "Sub \"q\" \\ .s"]
  many = 1
  other = é
  many = 2
"##;
    fixture.write("../.config/git/config", "[x]\nfirst = xdg\nbare = false");
    for text in [
        config.into(),
        format!("\u{feff}{}", config.replace('\n', "\r\n")),
    ] {
        fixture.write("../.gitconfig", text);
        let listing = same_as_native(&fixture, ".", r"git config --get-regexp '^x\.'");
        assert_eq!(listing.lines().count(), 13, "{listing}");
    }
}

#[test]
fn includes_apply_when_they_would_on_the_host() {
    let fixture = account();
    let conditions = [
        "gitdir:~/project/",
        "gitdir/i:PROJECT/",
        "gitdir:./other/",
        "onbranch:release/*",
    ];
    let mut config = "[include]\npath = dots/shared\npath = missing\n".to_owned();
    for (number, condition) in conditions.iter().enumerate() {
        config += &format!("[includeIf \"{condition}\"]\npath = ~/dots/{number}\n");
        fixture.write(format!("../dots/{number}"), format!("[x]\nfrom = {number}"));
    }
    fixture.write("../.gitconfig", config + "[x]\nfrom = last");
    fixture.write(
        "../dots/shared",
        "[include]\npath = nested\n[x]\nfrom = shared",
    );
    fixture.write("../dots/nested", "[x]\nfrom = nested");
    sh(&fixture, "git init -q; git init -qb release/1 ../other").ok();
    let applying = |folder| same_as_native(&fixture, folder, "git config --get-all x.from");
    assert_eq!(applying("."), "nested\nshared\n0\n1\nlast\n");
    assert_eq!(applying("../other"), "nested\nshared\n2\n3\nlast\n");
}

#[test]
fn the_global_ignore_file_and_hooks_apply() {
    let fixture = account();
    fixture.write("../.config/git/ignore", "usual\n");
    fixture.write("../.ignored", "named\n");
    fixture.script(
        "../.hooks/pre-commit",
        "#!/bin/sh\necho from the hook >&2; exit 1",
    );
    sh(&fixture, "git init -q; touch usual named").ok();
    assert_eq!(same_as_native(&fixture, ".", "git status -s"), "?? named\n");
    let config = "[core]\nexcludesFile = ~/.ignored\nhooksPath = ~/.hooks\n[user]\nname = Me\nemail = me@example.org";
    fixture.write("../.gitconfig", config);
    assert_eq!(same_as_native(&fixture, ".", "git status -s"), "?? usual\n");
    sh(&fixture, "boks git commit --allow-empty -m x").fails(1, &["from the hook"]);
}

#[test]
fn a_missing_editor_and_pager_give_way_to_the_images() {
    let fixture = account();
    let config =
        "[core]\neditor = code --wait\npager = delta\n[user]\nname = Me\nemail = me@example.org";
    fixture.write("../.gitconfig", config);
    sh(&fixture, "git init -q").ok();
    let on_terminal = |line: &str| {
        let mut boks = fixture.boks(line.split(' '));
        Session::on_terminal(&fixture, boks.env("TERM", "xterm").env("EDITOR", "subl"))
    };
    let mut editing = on_terminal("git commit --allow-empty");
    editing.expect("Please enter the commit message");
    editing.send("ityped in vim\x1b:wq\r");
    assert!(editing.finish().0.success());
    let (status, screen) = on_terminal("git log").finish();
    assert!(
        status.success() && screen.contains("typed in vim"),
        "{screen}"
    );
}
