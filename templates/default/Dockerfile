# The sandbox of a coding agent. It has to keep git and a shell, with which boks fetches the
# agent's commits.
FROM docker.io/library/node:24-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        build-essential ca-certificates curl gh git jq less procps \
        python3 python3-dev python3-pip python3-venv ripgrep \
    && rm -rf /var/lib/apt/lists/*

RUN pip install --break-system-packages --no-cache-dir uv

RUN npm install --global --force pnpm @anthropic-ai/claude-code @openai/codex \
    && npm cache clean --force
