# Installs the arguments.
command -v apk >/dev/null || exit 86
apk add --no-cache -- "$@" || exit 1
