//! Recorded versions, with the real package managers and a repository that the test publishes to.

use std::path::PathBuf;

use super::{account, sh};
use crate::support::Fixture;
use crate::support::registry::{Response, Server, index};

fn serve(folder: PathBuf) -> Server {
    Server::start(
        move |request| match std::fs::read(folder.join(request.path.trim_matches('/'))) {
            Ok(body) => Response::new(200)
                .header("Content-Type", "text/html")
                .body(body),
            Err(_) => Response::new(404),
        },
    )
}

const PUBLISH_WHEEL: &str = r#"
import glob, sys, zipfile
version = sys.argv[1]
with zipfile.ZipFile(f"sample-{version}-py3-none-any.whl", "w") as wheel:
    wheel.writestr("sample.py", f"print('{version}')")
    folder = f"sample-{version}.dist-info"
    wheel.writestr(f"{folder}/METADATA", f"Metadata-Version: 2.1\nName: sample\nVersion: {version}\n\nVersion: 9")
    wheel.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    wheel.writestr(f"{folder}/RECORD", "")
open("sample", "w").write("".join(f'<a href="/{name}">{name}</a>' for name in glob.glob("*.whl")))
"#;

const PUBLISH_TARBALL: &str = r#"
const fs = require("fs"), [version, address] = process.argv.slice(2);
fs.mkdirSync("package", { recursive: true });
fs.writeFileSync("package/package.json", JSON.stringify({ name: "sample", version }));
fs.writeFileSync("package/index.js", `console.log("${version}")`);
require("child_process").execSync(`tar --owner=1234 -czf sample-${version}.tgz package`);
const { versions } = fs.existsSync("sample") ? JSON.parse(fs.readFileSync("sample")) : { versions: {} };
versions[version] = { name: "sample", version, dist: { tarball: `${address}/sample-${version}.tgz` } };
fs.writeFileSync("sample", JSON.stringify({ name: "sample", "dist-tags": { latest: version }, versions }));
"#;

const PUBLISH_GEM: &str = r#"
require "fileutils"; require "rubygems/package"; require "zlib"
FileUtils.mkdir_p(%w[lib bin gems quick/Marshal.4.8])
File.write("lib/sample.rb", "puts '#{ARGV[0]}'")
File.write("bin/sample", "require 'sample'")
spec = Gem::Specification.new("sample", ARGV[0]) do |spec|
  spec.summary, spec.authors, spec.files, spec.executables = "-", ["-"], ["lib/sample.rb"], ["sample"]
end
Gem::Package.build(spec, true, false, "gems/#{spec.file_name}")
File.binwrite("quick/Marshal.4.8/#{spec.spec_name}.rz", Zlib.deflate(Marshal.dump(spec)))
all = Dir["gems/*"].map { |file| ["sample", Gem::Package.new(file).spec.version, "ruby"] }
{ "specs" => all, "latest_specs" => all, "prerelease_specs" => [] }.each do |name, list|
  Zlib::GzipWriter.open(name + ".4.8.gz") { |file| file.write(Marshal.dump(list)) }
end
"#;

/// An account whose mirrors are all a folder that it publishes the package `sample` to.
struct Publisher {
    fixture: Fixture,
    tool: &'static str,
    address: String,
    _server: Server,
}

impl Publisher {
    fn new(tool: &'static str, script: &str) -> Self {
        let fixture = account();
        let server = serve(fixture.mkdir("../repository"));
        let address = format!("http://{}", server.host());
        fixture.write("../repository/publish", script);
        fixture.write(
            "../.config/pip/pip.conf",
            format!("[global]\nindex-url = {address}"),
        );
        fixture.write("../.npmrc", format!("registry={address}"));
        fixture.write("../.gemrc", format!(":sources:\n- {address}\n"));
        Self {
            fixture,
            tool,
            address,
            _server: server,
        }
    }

    fn publish(&self, version: &str) {
        let Self { tool, address, .. } = self;
        let script = format!("cd ~/repository; boks --cap rw {tool} publish {version} {address}");
        sh(&self.fixture, &script).ok();
    }

    /// `args` make the tool load the package.
    fn check_versions_are_kept(&self, args: &str) {
        let (fixture, tool) = (&self.fixture, self.tool);
        let (name, spec) = (
            format!("library/{tool}:moving"),
            format!("{tool}@moving:sample"),
        );
        let run = || sh(fixture, &format!("boks {spec} {args}"));
        index::serve("languages", &name, &[]);
        self.publish("1.0.0");
        assert_eq!(run().ok(), "1.0.0\n");
        self.publish("2.0.0");
        // The same layers under another manifest.
        index::serve("languages", &name, &["--format", "v2s2"]);
        index::configure(fixture, "[global]\nfreshness = '0s'");
        assert_eq!(run().fails(0, &["installing"]).ok(), "1.0.0\n");
        sh(fixture, &format!("boks --update {spec}")).ok();
        assert_eq!(run().ok(), "2.0.0\n");
    }
}

#[test]
fn pip_reinstalls_the_same_versions_on_a_moved_base() {
    Publisher::new("python", PUBLISH_WHEEL).check_versions_are_kept("-c 'import sample'");
}

#[test]
fn npm_reinstalls_the_same_versions_on_a_moved_base() {
    Publisher::new("node", PUBLISH_TARBALL).check_versions_are_kept("-e 'require(\"sample\")'");
}

#[test]
fn gem_reinstalls_the_same_versions_on_a_moved_base_and_follows_a_gemfile() {
    let publisher = Publisher::new("ruby", PUBLISH_GEM);
    publisher.check_versions_are_kept("-e 'require \"sample\"'");
    let fixture = &publisher.fixture;
    assert_eq!(
        sh(fixture, "boks 'ruby:sample>=1,<2' -e 'exec \"sample\"'").ok(),
        "1.0.0\n"
    );

    fixture.write("Gemfile", "source 'https://rubygems.org'\ngem 'sample'");
    // The mirror answers for that source. With the proxy, no request could get past it.
    let proxy = format!("https_proxy={}", publisher.address);
    let run = || {
        sh(
            fixture,
            &format!("{proxy} boks -e @gem:Gemfile ruby -rjson -rsample -e ''"),
        )
        .ok()
    };
    assert_eq!(run(), "2.0.0\n");
    fixture.write(
        "Gemfile.lock",
        "GEM\n  remote: https://rubygems.org/\n  specs:\n    sample (1.0.0)\n\nPLATFORMS\n  ruby\n\n\
         DEPENDENCIES\n  sample\n\nBUNDLED WITH\n   2.5.0\n",
    );
    assert_eq!(run(), "1.0.0\n");
    sh(fixture, "boks ruby:absent").fails(125, &["gem failed", "Could not find gem"]);
}
