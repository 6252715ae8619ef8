//! Real clients through the relay, to servers in a network that the test makes.

mod clients;
mod packages;
mod remote;

use crate::support::registry::{index, real};
use crate::support::{Fixture, Outcome, Run};

/// An account with real tools, and a site that is served under each of some names.
struct World {
    fixture: Fixture,
}

impl World {
    fn new() -> Self {
        static SERVED: std::sync::Once = std::sync::Once::new();
        SERVED.call_once(|| index::serve("languages", "languages:latest", &[]));
        let fixture = real::account();
        let entry = |image: &str, name: &str| {
            let image = real::reference(&format!("{image}:latest"));
            format!("{name} = {{ image = '{image}', command = '{name}' }}\n")
        };
        let tools = ["apt-get", "bash", "curl", "git", "python3"].map(|name| entry("tools", name));
        let languages = ["npm", "pip"].map(|name| entry("languages", name));
        fixture.config(format!("[tools]\n{}{}", tools.concat(), languages.concat()));
        fixture.sh("boks --pull git && boks --pull pip").run().ok();

        let (home, uid) = (fixture.home.display(), fixture.uid());
        fixture.write("../world.py", include_str!("world.py"));
        fixture.write("../site/hello", "hello\n");
        fixture.write(
            "../passwd",
            format!("tester:x:{uid}:{uid}::{home}:/bin/sh\n"),
        );
        fixture.write("../resolv.conf", "nameserver 127.0.0.1\n");
        let keys = "ssh-keygen -qt ed25519 -N '' -f ../host_key && ssh-keygen -qt ed25519 -N '' -f key \
                    && cp key.pub ../authorized";
        let with_account = "unshare then mount ../passwd /etc/passwd none bind then exec";
        fixture.after(with_account, &fixture.sh(keys)).run().ok();
        fixture.write(
            "../sshd_config",
            format!("HostKey {home}/host_key\nAuthorizedKeysFile {home}/authorized\nStrictModes no\nPidFile none\n"),
        );
        let world = Self { fixture };
        world.certify(&[]);
        world
    }

    /// Gives the site a certificate for `a.test`, `b.test` and `others`.
    fn certify(&self, others: &[&str]) {
        let names: String = others.iter().map(|name| format!(",DNS:{name}")).collect();
        let request = format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=site \
             -addext subjectAltName=DNS:a.test,DNS:b.test{names} -keyout ../site.key -out ../site.pem"
        );
        self.fixture.sh(&request).run().ok();
    }

    /// Runs `script` where there is only loopback, and every name leads to the site.
    fn run(&self, script: &str) -> Outcome {
        let scene = "unshare net then write /proc/sys/net/ipv4/ip_unprivileged_port_start 0 \
                     then mount ../passwd /etc/passwd none bind \
                     then mount ../resolv.conf /etc/resolv.conf none bind \
                     then mount /dev/null /etc/hosts none bind \
                     then dns-server 127.0.0.1:53 then run /usr/bin/python3 ../world.py";
        let mut command = self.fixture.sh(script);
        command.env("SSL_CERT_FILE", self.fixture.home.join("site.pem"));
        self.fixture.after(scene, &command).run()
    }
}
