//! The release archive and the .deb, made of the binary under test. `tests/install` builds afresh.

use std::path::Path;

use super::*;

#[track_caller]
fn assert_installed(fixture: &Fixture, prefix: &Path) {
    let boks = prefix.join("bin/boks");
    let image = real::reference("debian:latest");
    let mut search = fixture.command(boks);
    search.args(["--image", &image, "grep", "-r", "TODO", "."]);
    assert_eq!(search.run().ok(), "./notes:TODO\n");
    let files = "zcat man/man1/boks.1.gz | grep -q '^.TH boks' && bash -n bash-completion/completions/boks \
                 && test -s zsh/*/_boks -a -s fish/*/boks.fish && grep -q userns, boks/apparmor/boks \
                 && zcat doc/boks/THIRD-PARTY.gz | grep -A9 '^==== rustix ' | grep -qi licen";
    fixture
        .sh(files)
        .current_dir(prefix.join("share"))
        .run()
        .ok();
}

#[test]
fn the_archive_and_the_deb_each_run_a_tool() {
    let fixture = real::account();
    fixture.write("notes", "TODO\n");
    fixture.write(".env", "TODO: canary\n");
    let (dist, root) = (fixture.root().join("dist"), fixture.root().join("root"));
    let binary = fixture.root().join("boks");
    let mut strip = Command::new("strip");
    strip
        .arg("-o")
        .arg(&binary)
        .arg(fixture.bin.join("boks"))
        .run()
        .ok();
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/build"));
    build.args([&dist, &binary]).run().ok();

    let sh = |script: &str| {
        let mut command = fixture.sh(&format!("set -e; PATH=$PATH:/usr/sbin:/sbin; {script}"));
        command.current_dir(fixture.root()).run().ok()
    };
    sh(
        "(cd dist; sha256sum -c SHA256SUMS); mkdir local; tar -xf dist/*.tar.gz -C local --strip-components=1",
    );
    assert_installed(&fixture, &fixture.root().join("local"));

    let dpkg = "dpkg --root=$PWD/root --log=log --force-not-root --force-script-chrootless";
    let profile = root.join("etc/apparmor.d/boks");
    sh(&format!(
        "mkdir -p root/var/lib/dpkg root/etc/apparmor.d/abi; {dpkg} -i dist/*.deb"
    ));
    assert_installed(&fixture, &root.join("usr"));
    assert!(
        !profile.is_symlink(),
        "an older AppArmor must not get the profile"
    );
    sh(&format!(
        "touch root/etc/apparmor.d/abi/4.0; {dpkg} -i dist/*.deb"
    ));
    assert!(profile.is_symlink());
    sh(&format!("{dpkg} --remove boks"));
    assert!(!profile.is_symlink() && !root.join("usr/bin/boks").exists());
}
