# The keys are those of `workspace` in .boksrc.
build: Dockerfile
env:
  # The caches are on a mount of their own, so files cannot be linked from them.
  UV_LINK_MODE: copy
  DISABLE_AUTOUPDATER: "1"
network:
  mode: allowlist
  allow_hosts:
    - "@github"
    - "@npm"
    - "@pypi"
    # Claude Code
    - api.anthropic.com
    - claude.ai
    - console.anthropic.com
    - platform.claude.com
    # Codex
    - api.openai.com
    - auth.openai.com
    - chatgpt.com
