# Installs the arguments. Lists and archives go to HOME, which is no part of the result.
command -v apt-get >/dev/null || exit 86
mkdir -p "$HOME/lists/partial" "$HOME/cache/archives/partial" || exit 1
apt() {
    apt-get -q -o Dir::State::Lists="$HOME/lists" -o Dir::Cache="$HOME/cache" \
        -o Dir::Cache::pkgcache=pkgcache.bin -o Dir::Cache::srcpkgcache= \
        -o APT::Sandbox::User=root -o Acquire::Languages=none \
        ${SSL_CERT_FILE:+-o Acquire::https::CAInfo="$SSL_CERT_FILE"} "$@" || exit 1
}

# No service is to start.
policy=/usr/sbin/policy-rc.d
if [ -e $policy ]; then policy=; else printf '#!/bin/sh\nexit 101\n' >$policy && chmod +x $policy; fi

# By itself, apt calls a source that it cannot reach a success.
apt -o APT::Update::Error-Mode=any update
# boks syncs the result once. Without Pattern-Only, a mistyped name is tried as a regular expression.
apt -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Use-Pty=false -o APT::Cmd::Pattern-Only=true \
    install --yes --no-install-recommends -- "$@"
rm -f $policy
