# Sourced by the test scripts.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
    local package missing=()
    for package in "$@"; do
        if [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" != installed ]; then
            missing+=("$package")
        fi
    done
    if [ ${#missing[@]} = 0 ]; then return; fi
    # The registry and the SSH server would otherwise start as services, on every interface.
    local policy=/usr/sbin/policy-rc.d status=0 added=
    if [ ! -e $policy ]; then
        printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin $policy
        added=yes
    fi
    as_root apt-get update -qq &&
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null || status=$?
    if [ -n "$added" ]; then as_root rm $policy; fi
    return $status
}
